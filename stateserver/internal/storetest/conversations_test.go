package storetest_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// The data set is like those of TestReleasedDataOpens. Its log has been trimmed, so the list can only come from the checkpoint.
func TestStoredConversationsOpen(t *testing.T) {
	if *save != "" {
		saveRelease(t, *save, writeConversations, readConversations)
	}
	t.Parallel()
	f := released(t, testenv.Redis(t), "conversations")
	load(f, "testdata/conversations.redis")
	want, err := os.ReadFile("testdata/conversations.read")
	f.OK(err)
	f.Equal("what is read", readConversations(f), string(want))

	_, err = f.Streams.Audience(t.Context(), "user:bob", "mallory")
	f.Fails(err, codes.PermissionDenied, "blocked")
	f.OK(f.Conversations.Mark(t.Context(), conversation.Direct("bob", "alice"), 12, nil))
	total, err := f.Conversations.TotalUnread(t.Context(), "bob")
	f.OK(err)
	f.Equal("the total after a mark on a trimmed message", total, uint32(100))
}

// writeConversations leaves bob a message from carol at seq 2, and 110 from alice from seq 3, of which one is recalled.
func writeConversations(f *storetest.Fixture) {
	ctx := f.T.Context()
	send := func(from, to string, n int) {
		m := &protocol.MessageCommand{Uuid: fmt.Sprint(n), Content: fmt.Sprint("text ", n), SenderId: from, SentAt: f.Now().UnixMilli()}
		kind, id, _ := protocol.ParseStream(to)
		if m.ReceiverId = id; kind == protocol.KindGroup {
			m.ConversationType = protocol.ConversationGroup
		}
		data, err := m.MarshalVT()
		f.OK(err)
		f.Conversations.Publish(ctx, f.Append(stream.Message{Stream: to, Digest: stream.NewDigest(from, to, m.GetUuid()), Data: data, Time: f.Now()}).Update)
	}
	f.OK(f.Groups.AddMembers(ctx, "g", []string{"alice", "bob"}, storetest.Ignore))
	send("carol", "user:bob", 0)
	for n := range 110 {
		send("alice", "user:bob", n)
	}
	for n := range 3 {
		send("alice", "group:g", n)
	}

	direct, group := conversation.Direct("bob", "alice"), conversation.Group("bob", "g")
	target, err := f.Conversations.Find(ctx, direct, 111, nil)
	f.OK(err)
	_, err = f.Conversations.Amend(ctx, target, conversation.Amendment{ID: "1", Change: func(m *protocol.MessageCommand) error {
		m.Recalled, m.Content = true, ""
		return nil
	}})
	f.OK(err)
	f.OK(f.Conversations.Mark(ctx, direct, 5, nil))
	f.OK(f.Conversations.Mark(ctx, group, 3, nil))
	f.OK(f.Conversations.Configure(ctx, group, &protocol.ConfigureCommand{Muted: new(true), Pinned: new(true)}))
	f.OK(f.Conversations.Configure(ctx, conversation.Direct("bob", "mallory"), &protocol.ConfigureCommand{Blocked: new(true)}))
}

func readConversations(f *storetest.Fixture) string {
	var text strings.Builder
	list, err := f.Conversations.List(f.T.Context(), "bob", nil)
	f.OK(err)
	fmt.Fprintln(&text, "total", list.GetTotalUnread())
	for _, c := range list.GetConversations() {
		fmt.Fprintf(&text, "%s unread %d read %d muted %t pinned %t last %q\n",
			c.GetId(), c.GetUnread(), c.GetReadSeq(), c.GetMuted(), c.GetPinned(), c.GetLast().GetData())
	}
	readers, err := f.Conversations.Readers(f.T.Context(), "", "g", []string{"alice", "bob"})
	f.OK(err)
	for _, r := range readers {
		fmt.Fprintln(&text, "member read", r.ReadSeq, "muted", r.Muted)
	}
	history, err := f.Streams.History(f.T.Context(), "bob", "user:bob", 0, 7)
	f.OK(err)
	for _, e := range history.Entries {
		fmt.Fprintf(&text, "%d %v %q\n", e.Cursor.GetSeq(), e.Type, e.Data)
	}
	return text.String()
}
