package holdfast_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

const (
	bob  holdfast.Stream = "user:bob"
	team holdfast.Stream = "group:team"
)

func TestChangesKeepTheirUUIDAndTheirOrderOverAReconnect(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		h := newBubbleHarness(t, nil)
		p, ctx := h.onlineWith(offer()), t.Context()
		edited := async(func() error { return h.Edit(ctx, bob, cursor(inbox, 3), "new", []byte{1}) })
		var edit protocol.AmendCommand
		p.expect(amend, &edit)
		equal(t, &protocol.AmendCommand{
			Uuid: edit.GetUuid(), Conversation: "user:bob", Seq: 3, At: at(inbox, 3),
			Change: &protocol.AmendCommand_Edit{Edit: &protocol.Edit{Content: "new", Extra: []byte{1}}},
		}, &edit)
		muted := async(func() error { return h.Configure(ctx, bob, holdfast.SettingsChange{Muted: new(false)}) })
		synctest.Wait()
		recalled := async(func() error { return h.Recall(ctx, bob, cursor(inbox, 3)) })
		synctest.Wait()

		// Neither a mark nor another conversation waits for them.
		marked := async(func() error { return h.MarkRead(ctx, bob, cursor(inbox, 3)) })
		p.reply(p.expectEqual(mark, &protocol.MarkCommand{Conversation: "user:bob", ReadSeq: 3, At: at(inbox, 3)}), nil)
		left := async(func() error { return h.Leave(ctx, team) })
		p.reply(p.expectEqual(protocol.CommandType_LEAVE, &protocol.LeaveCommand{Conversation: "group:team"}), nil)
		must(t, receive(t, marked))
		must(t, receive(t, left))

		p.cut()
		p = h.onlineWith(offer())
		p.refuse(p.expectEqual(amend, &edit), holdfast.Unavailable)
		p.refuse(p.expectEqual(amend, &edit), holdfast.PermissionDenied)
		is(t, receive(t, edited), holdfast.PermissionDenied, holdfast.ErrOutcomeUnknown)

		p.reply(p.expectEqual(configure, &protocol.ConfigureCommand{Conversation: "user:bob", Muted: new(false)}), nil)
		must(t, receive(t, muted))

		var recall protocol.AmendCommand
		p.refuse(p.expect(amend, &recall), holdfast.FailedPrecondition)
		err := receive(t, recalled)
		is(t, err, holdfast.FailedPrecondition)
		isNot(t, err, holdfast.ErrOutcomeUnknown)
		if !recall.GetRecall() || recall.GetUuid() == "" || recall.GetUuid() == edit.GetUuid() {
			t.Errorf("the recall is %v, after %v", &recall, &edit)
		}
	})
}

func TestBadArgumentsAreRefusedWithoutAServer(t *testing.T) {
	t.Parallel()
	h := newHarness(t, func(_ *harness, c *holdfast.Config) { c.OnPresence = func(holdfast.Presence) {} })
	ctx, stored := t.Context(), cursor(inbox, 3)
	second := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"a topic":            h.MarkRead(ctx, "topic:t", stored),
		"no cursor":          h.MarkRead(ctx, bob, holdfast.Cursor{}),
		"an empty key":       h.React(ctx, bob, stored, ""),
		"a long key":         h.Unreact(ctx, bob, stored, strings.Repeat("k", 65)),
		"an edit of bytes":   h.Edit(ctx, bob, stored, "\xff", nil),
		"no conversation":    h.Configure(ctx, "", holdfast.SettingsChange{}),
		"a bad name in Only": second(h.Conversations(ctx, holdfast.ConversationQuery{Only: []holdfast.Stream{"bob"}})),
		"a negative limit":   second(h.Members(ctx, team, -1, "")),
		"an empty Around":    second(h.Messages(ctx, bob, holdfast.MessageQuery{Around: &holdfast.MessageRef{}})),
		"a bad ReplyTo":      second(h.Send(ctx, holdfast.Message{To: bob, ReplyTo: &holdfast.MessageRef{From: "\n", ID: "u"}})),
		"a large page":       second(h.OpenList(ctx, holdfast.ListOptions{PageSize: 201})),
		"a topic's timeline": second(h.OpenTimeline(ctx, "topic:t", holdfast.TimelineOptions{})),
		"an empty user":      h.Watch(ctx, ""),
		"too many users":     h.Watch(ctx, numberedUsers(0, 201)...),
		"no OnPresence":      newHarness(t, nil).Watch(ctx, "bob"),
	} {
		t.Run(name, func(t *testing.T) { is(t, err, holdfast.InvalidArgument) })
	}
}
