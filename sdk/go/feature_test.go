package holdfast_test

import (
	"strings"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

func wantUpgradeError(t *testing.T, err error) {
	t.Helper()
	is(t, err, holdfast.Unimplemented)
	isNot(t, err, holdfast.ErrOutcomeUnknown)
	if !strings.Contains(err.Error(), `the server lacks the feature "conversations" and must be upgraded`) {
		t.Fatalf("the error is %v", err)
	}
}

func TestFromHeadIsSentOnlyIfAskedForAndWithoutAnInboxCursor(t *testing.T) {
	t.Parallel()
	nextLogin := func(h *harness) (*peer, bool) {
		var got protocol.LoginCommand
		p := h.accept()
		p.reply(p.expect(login, &got), &protocol.LoginReply{UserId: "alice"})
		return p, got.GetFromHead()
	}
	_, fromHead := nextLogin(newHarness(t, nil))
	equal(t, false, fromHead)

	_, fromHead = nextLogin(newHarness(t, func(h *harness, c *holdfast.Config) {
		withStore(new(store))(h, c)
		c.FromHead = true
	}))
	equal(t, false, fromHead)

	_, fromHead = nextLogin(newHarness(t, func(_ *harness, c *holdfast.Config) {
		c.OnUpdate, c.Store, c.FromHead = nil, new(store), true
	}))
	equal(t, true, fromHead)

	h := newHarness(t, func(_ *harness, c *holdfast.Config) { c.FromHead = true })
	p, fromHead := nextLogin(h)
	equal(t, true, fromHead)
	p.begin(at(inbox, 9), fresh)
	h.updated(inbox, 9)
	p.cut()
	_, fromHead = nextLogin(h)
	equal(t, false, fromHead)
}

func TestUnimplementedIsRetriedOnlyIfTheLoginOfferedTheFeature(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		login    *protocol.LoginReply
		refusals int
		served   bool
	}{
		"not offered, but upgraded since": {&protocol.LoginReply{}, 0, true},
		"not offered":                     {&protocol.LoginReply{}, 1, false},
		"offered by some servers":         {offer(), 8, true},
		"offered, but reverted since":     {offer(), 9, false},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, nil)
			p := h.onlineWith(tc.login)
			result := async(func() error { return h.MarkRead(t.Context(), bob, cursor(inbox, 3)) })
			for range tc.refusals {
				p.refuse(p.expect(mark, nil), holdfast.Unimplemented)
			}
			if tc.served {
				p.reply(p.expect(mark, nil), nil)
				must(t, receive(t, result))
			} else {
				wantUpgradeError(t, receive(t, result))
			}
		})
	}
}

func TestReplyIsSentOnlyToAServerThatOffersTheFeature(t *testing.T) {
	t.Parallel()
	h := newHarness(t, nil)
	p := h.online()
	reply := holdfast.Message{To: bob, ReplyTo: &holdfast.MessageRef{From: "bob", ID: "u1"}}

	for _, reply.Ephemeral = range []bool{true, false} {
		result := h.send(reply)
		p.reply(p.expect(refresh, nil), &protocol.LoginReply{})
		wantUpgradeError(t, receive(t, result).err)
	}

	result := h.send(reply)
	p.reply(p.expect(refresh, nil), offer())
	var got protocol.MessageCommand
	p.ack(p.expect(message, &got), at(inbox, 1))
	equal(t, &protocol.MessageRef{SenderId: "bob", Uuid: "u1"}, got.GetReplyTo())
	wantStored(t, result, cursor(inbox, 1))

	// The next needs no REFRESH, but its repeat on a server without the feature does.
	result = h.send(reply)
	p.expect(message, nil)
	p.cut()
	p = h.online()
	p.reply(p.expect(refresh, nil), &protocol.LoginReply{})
	is(t, receive(t, result).err, holdfast.Unimplemented, holdfast.ErrOutcomeUnknown)
}

func TestEventsAreUnknownUnlessAskedFor(t *testing.T) {
	t.Parallel()
	amended := &protocol.MessageCommand{
		Uuid: "u1", SenderId: "bob", ReceiverId: "alice", Content: "new", SentAt: 5, Revision: 3, EditedAt: 6,
		Reactions: []*protocol.Reaction{{Key: "+1", Count: 1, UserIds: []string{"alice"}}},
		ReplyTo:   &protocol.MessageRef{SenderId: "alice", Uuid: "u0"},
	}
	cases := []struct {
		wire *protocol.Event
		want *holdfast.Event
	}{
		{
			&protocol.Event{Change: &protocol.Event_Mark{Mark: &protocol.Mark{ReadSeq: 3, Unread: 2, AsOf: at(inbox, 5)}}},
			&holdfast.Event{Mark: &holdfast.Mark{ReadSeq: 3, Unread: 2, AsOf: cursor(inbox, 5)}},
		},
		{
			&protocol.Event{Change: &protocol.Event_Receipt{Receipt: &protocol.Receipt{PeerReadSeq: 4}}},
			&holdfast.Event{Receipt: &holdfast.Receipt{PeerReadSeq: 4}},
		},
		{
			&protocol.Event{Change: &protocol.Event_Amendment{Amendment: &protocol.Amendment{Seq: 1, Revision: 2, Message: amended}}},
			&holdfast.Event{Amendment: &holdfast.Amendment{Seq: 1, Revision: 2, Message: &holdfast.Message{
				ID: "u1", From: "bob", To: inbox, Content: "new", SentAt: time.UnixMilli(5), Revision: 3,
				EditedAt: time.UnixMilli(6), Reactions: []holdfast.Reaction{{Key: "+1", Users: []string{"alice"}}},
				ReplyTo: &holdfast.MessageRef{From: "alice", ID: "u0"},
			}}},
		},
		{
			&protocol.Event{Change: &protocol.Event_Amendment{Amendment: &protocol.Amendment{Seq: 1, Revision: 4, Recall: true}}},
			&holdfast.Event{Amendment: &holdfast.Amendment{Seq: 1, Revision: 4, Recall: true}},
		},
		{
			&protocol.Event{Change: &protocol.Event_Settings{Settings: &protocol.Settings{Muted: true, HiddenAt: at(inbox, 2)}}},
			&holdfast.Event{Settings: &holdfast.Settings{Muted: true, HiddenAt: cursor(inbox, 2)}},
		},
		{
			&protocol.Event{Change: &protocol.Event_HistoryShown{HistoryShown: &protocol.HistoryShown{}}},
			&holdfast.Event{HistoryShown: true},
		},
		{&protocol.Event{}, nil}, // of a kind that a later version has
	}
	for _, optIn := range []bool{false, true} {
		h := newHarness(t, func(_ *harness, c *holdfast.Config) { c.Events = optIn })
		p := h.fresh()
		for i, tc := range cases {
			seq := uint64(i + 1)
			tc.wire.Conversation = string(bob)
			p.write(eventEntry(at(inbox, seq), tc.wire))
			want := holdfast.Update{Cursor: cursor(inbox, seq), Previous: cursor(inbox, seq-1)}
			if optIn && tc.want != nil {
				want.Event, tc.want.Conversation = tc.want, bob
			} else {
				want.Unknown = &holdfast.Unknown{Type: 24, Data: encode(tc.wire)}
			}
			equal(t, want, h.updated(inbox, seq))
		}
	}
}

func TestConversationOfAMessage(t *testing.T) {
	t.Parallel()
	for want, m := range map[holdfast.Stream]holdfast.Message{
		"user:bob":   {From: "bob", To: inbox},
		"user:carol": {From: "alice", To: "user:carol"},
		"system":     {To: inbox},
		"group:team": {From: "bob", To: "group:team"},
		"topic:news": {To: "topic:news"},
	} {
		equal(t, want, m.Conversation("alice"))
	}
}
