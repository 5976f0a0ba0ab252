package chaos

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// A liveList is the Go SDK's list for a messenger's device. It has a connection of its own, on which it only reads.
type liveList struct {
	user, device string
	client       *holdfast.Client
	list         *holdfast.List
}

// openLiveList opens the list before the first fault, so that all it shows at the end has come through them.
func (w *workload) openLiveList(c *client) *liveList {
	w.t.Helper()
	l := &liveList{user: c.record.User, device: "live list beside " + c.device}
	l.client = holdfast.New(holdfast.Config{
		URL: "ws://" + c.addrs[len(c.addrs)-1], Token: holdfast.StaticToken(c.token), FromHead: true, MaxBackoff: time.Second,
	})
	w.t.Cleanup(l.client.Close)
	ctx, cancel := context.WithTimeout(w.t.Context(), settleLimit)
	defer cancel()
	var err error
	l.list, err = l.client.OpenList(ctx, holdfast.ListOptions{})
	testenv.Check(w.t, err)
	return l
}

// state returns what the list shows, in the form of a reply to CONVERSATIONS.
func (l *liveList) state(now time.Duration) check.List {
	state := l.list.State()
	reply := &protocol.ConversationsReply{TotalUnread: uint32(state.TotalUnread)}
	for _, c := range state.Conversations {
		row := &protocol.Conversation{
			Id: string(c.ID), LastSeq: c.LastSeq, ActiveAt: c.ActiveAt.UnixMilli(),
			Unread: uint32(c.Unread), ReadSeq: c.ReadSeq, UnreadAfter: c.UnreadAfter, PeerReadSeq: c.PeerReadSeq,
			Muted: c.Muted, Pinned: c.Pinned, Hidden: c.Hidden, Blocked: c.Blocked,
		}
		if m := c.Last; m != nil {
			data, _ := proto.Marshal(&protocol.MessageCommand{ // every string here is ASCII
				Uuid: m.ID, SenderId: m.From, Revision: m.Revision, Recalled: m.Recalled,
			})
			row.Last = &protocol.Command{Data: data}
		}
		reply.Conversations = append(reply.Conversations, row)
	}
	return check.List{User: l.user, Device: l.device, Asked: now, Reply: reply}
}
