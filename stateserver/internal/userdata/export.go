package userdata

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// exportBytes is the size from which a page takes no further step. One step adds about as much again.
const exportBytes = 1 << 20

// Page is a page of an export. Its fields are as in backend.ExportUserResponse.
type Page struct {
	Entries       []*stream.Entry
	Conversations []*protocol.Conversation
	Next          string
}

// export is one call of an export. Its exported fields are the page token.
type export struct {
	User  string      `json:"user"`
	Step  int         `json:"step"`
	List  string      `json:"list,omitempty"` // the list's page token
	Inbox uint64      `json:"inbox,omitempty"`
	Walk  walk        `json:"walk,omitzero"`
	Key   archive.Key `json:"key,omitzero"`

	s           *Service
	page        Page
	room, bytes int
}

// Export reads a page of a user's data, with up to limit entries.
func (s *Service) Export(ctx context.Context, user, token string, limit int) (Page, error) {
	x := &export{User: user, s: s, room: limit}
	steps := []func(context.Context) (finished bool, _ error){
		func(ctx context.Context) (bool, error) { return x.conversations(ctx, false) },
		func(ctx context.Context) (bool, error) { return x.conversations(ctx, true) },
		x.inbox, x.inRedis,
		func(ctx context.Context) (bool, error) { return x.inArchive(ctx, archive.Author) },
		func(ctx context.Context) (bool, error) { return x.inArchive(ctx, archive.Reactor) },
	}
	if token != "" {
		text, err := base64.RawURLEncoding.DecodeString(token)
		if err != nil || json.Unmarshal(text, x) != nil || x.User != user || x.Step < 0 || x.Step >= len(steps) {
			return Page{}, status.Error(codes.InvalidArgument, "page_token is not one that this user's export gave")
		}
	}

	for end := time.Now().Add(callTime); x.Step < len(steps); {
		if x.room == 0 || x.bytes >= exportBytes || time.Now().After(end) {
			text, err := json.Marshal(x)
			x.page.Next = base64.RawURLEncoding.EncodeToString(text)
			return x.page, err
		}
		if finished, err := steps[x.Step](ctx); err != nil {
			return Page{}, err
		} else if finished {
			x.Step, x.Key = x.Step+1, archive.Key{}
		}
	}
	return x.page, nil
}

func (x *export) add(entries []*stream.Entry) {
	for _, e := range entries {
		x.page.Entries, x.room, x.bytes = append(x.page.Entries, e), x.room-1, x.bytes+len(e.Data)
	}
}

func (x *export) conversations(ctx context.Context, hidden bool) (bool, error) {
	list, err := x.s.Conversations.List(ctx, x.User, &protocol.ConversationsCommand{Limit: protocol.MaxConversationsPage, PageToken: x.List, Hidden: hidden})
	x.page.Conversations, x.List = append(x.page.Conversations, list.GetConversations()...), list.GetNextPageToken()
	x.bytes += 2 * proto.Size(list) // The API adds each last message in decoded form.
	return x.List == "", err
}

func (x *export) inbox(ctx context.Context) (bool, error) {
	h, err := x.s.Streams.After(ctx, protocol.KindUser.Stream(x.User), x.Inbox, uint32(x.room))
	if x.add(h.Entries); len(h.Entries) > 0 {
		x.Inbox = h.Entries[len(h.Entries)-1].Cursor.GetSeq()
	}
	return !h.More, err
}

// inRedis exports from the groups and topics that are not archived. It has the others archived, for the next step.
func (x *export) inRedis(ctx context.Context) (bool, error) {
	before := x.Walk
	entries, err := x.s.next(ctx, x.User, &x.Walk, protocol.KindGroup, protocol.KindTopic)
	entries = slices.DeleteFunc(entries, func(e *stream.Entry) bool { return erased(e, x.User) == nil && e.Message().GetSenderId() != x.User })
	switch {
	case len(entries) == 0:
	case x.s.Streams.Archived(before.Streams[0]):
		err = x.s.Archiver.Flush(ctx, before.Streams[0])
	case len(entries) > x.room:
		last := entries[x.room-1].Cursor
		x.Walk, x.Walk.Epoch, x.Walk.After = before, last.GetEpoch(), last.GetSeq()
		x.add(entries[:x.room])
	default:
		x.add(entries)
	}
	return x.Walk.finished(), err
}

func (x *export) inArchive(ctx context.Context, how archive.Involvement) (bool, error) {
	if x.s.Archive == nil {
		return true, nil
	}
	rows, err := x.s.Archive.Involving(ctx, x.User, how, x.Key, x.room)
	for _, row := range rows {
		// A reaction to their own message, or to a direct one, has been exported by an earlier step.
		e := row.Decode()
		kind, _, _ := protocol.ParseStream(row.Stream)
		if x.Key = row.Key(); how == archive.Author || kind != protocol.KindUser && e.Message().GetSenderId() != x.User {
			x.add([]*stream.Entry{e})
		}
	}
	return len(rows) == 0, err
}
