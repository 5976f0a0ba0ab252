package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// The rules of lists and timelines have their cases in sdk/conformance. These tests are of how the client runs them.

func fromBob(seq uint64) *protocol.Command {
	return entry(at(inbox, seq), &protocol.MessageCommand{SenderId: "bob", ReceiverId: "alice", Content: "hello"})
}

// listWithBob returns the list of an inbox that stands at seq, with so many unread from bob.
func listWithBob(seq uint64, unread uint32) *protocol.ConversationsReply {
	return &protocol.ConversationsReply{
		InboxAsOf: at(inbox, seq), TotalUnread: unread,
		Conversations: []*protocol.Conversation{
			{Id: "user:bob", Last: fromBob(seq), LastSeq: seq, AsOf: at(inbox, seq), Unread: unread},
		},
	}
}

func (h *harness) openList(p *peer, opts holdfast.ListOptions, reply *protocol.ConversationsReply) *holdfast.List {
	h.t.Helper()
	var list *holdfast.List
	opened := async(func() (err error) { list, err = h.OpenList(h.t.Context(), opts); return err })
	p.reply(p.expectEqual(conversations, &protocol.ConversationsCommand{Limit: 50}), reply)
	must(h.t, receive(h.t, opened))
	return list
}

func awaitBadge(t *testing.T, list *holdfast.List, want int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint("a badge of ", want), func() error {
		if got := list.State().TotalUnread; got != want {
			return fmt.Errorf("it is %d", got)
		}
		return nil
	})
}

func TestListFollowsDeliveriesAndEventsUntilItIsClosed(t *testing.T) {
	t.Parallel()
	h := newHarness(t, nil)
	p := h.online()
	p.begin(at(inbox, 1), fresh)
	h.updated(inbox, 1)
	badges := make(chan int, 16)
	opts := holdfast.ListOptions{OnChange: func(l *holdfast.List) { badges <- l.State().TotalUnread }}
	list := h.openList(p, opts, listWithBob(1, 1))
	equal(t, 1, receive(t, badges))
	p.deliver(inbox, 2)
	equal(t, 2, receive(t, badges))

	p.cut()
	p = h.online(at(inbox, 2))
	p.begin(at(inbox, 2), resumed)
	p.write(eventEntry(at(inbox, 3), &protocol.Event{
		Conversation: "user:bob", Change: &protocol.Event_Mark{Mark: &protocol.Mark{ReadSeq: 2, AsOf: at(inbox, 2)}},
	}))
	equal(t, 0, receive(t, badges))
	equal(t, cursor(inbox, 2), list.State().Conversations[0].Last.Cursor)

	list.Close()
	p.deliver(inbox, 4, 5)
	h.updated(inbox, 2, 3, 4, 5)
	equal(t, 0, list.State().TotalUnread+len(badges))
	is(t, list.LoadMore(t.Context()), holdfast.ErrViewClosed)
	h.expectNothing(p)
}

func TestAFailedFirstLoadFailsTheOpeningAndALaterOneIsRetried(t *testing.T) {
	t.Parallel()
	h := newHarness(t, nil)
	p := h.fresh()
	failures := make(chan error, 16)
	opts := holdfast.ListOptions{OnError: func(err error) { failures <- err }}
	opened := async(func() error { _, err := h.OpenList(t.Context(), opts); return err })
	p.refuse(p.expect(conversations, nil), holdfast.Internal)
	is(t, receive(t, opened), holdfast.Internal)
	h.expectNothing(p)

	first := listWithBob(1, 1)
	first.NextPageToken = "next"
	list := h.openList(p, opts, first)
	loaded := async(func() error { return list.LoadMore(t.Context()) })
	more := &protocol.ConversationsCommand{Limit: 50, Except: []string{"user:bob"}}
	p.refuse(p.expectEqual(conversations, more), holdfast.PermissionDenied)
	is(t, receive(t, loaded), holdfast.PermissionDenied)
	is(t, receive(t, failures), holdfast.PermissionDenied)

	p.reply(p.expectEqual(conversations, more), &protocol.ConversationsReply{InboxAsOf: at(inbox, 1), TotalUnread: 4})
	awaitBadge(t, list, 5)
	must(t, list.LoadMore(t.Context()))
	h.expectNothing(p)

	p.end("group:team", holdfast.PermissionDenied)
	p.expectEqual(conversations, &protocol.ConversationsCommand{Only: []string{"group:team"}, Except: []string{"user:bob"}})
	loaded = async(func() error { return list.LoadMore(t.Context()) })
	h.Close()
	is(t, receive(t, loaded), holdfast.ErrClosed)
}

func TestListCountsACommitOnceWhetherItFailedOrOnlySeemedTo(t *testing.T) {
	t.Parallel()
	failed := map[uint64]bool{}
	h := newHarness(t, withStore(&store{commit: func(u holdfast.Update, save func()) error {
		seq := u.Cursor.Seq
		if failed[seq] || seq == 122 {
			save()
		}
		if failed[seq] {
			return nil
		}
		failed[seq] = true
		return errors.New("the disk is busy")
	}}))
	p := h.online(at(inbox, 120))
	p.begin(at(inbox, 120), resumed)
	list := h.openList(p, holdfast.ListOptions{}, listWithBob(120, 1))

	p.deliver(inbox, 121)
	p.resume(at(inbox, 120))
	equal(t, 1, list.State().TotalUnread)
	p.deliver(inbox, 121)
	awaitBadge(t, list, 2)

	// The store has 122, so it does not come again, and the list must read it. The two commands come in any order.
	p.deliver(inbox, 122)
	for {
		cmd, err := p.read()
		must(t, err)
		if cmd.GetType() == conversations {
			p.reply(cmd, listWithBob(122, 3))
			break
		}
	}
	awaitBadge(t, list, 3)
}

func TestACallbackCanOpenLoadMarkAndCloseATimeline(t *testing.T) {
	t.Parallel()
	states := make(chan holdfast.TimelineState, 1)
	h := newHarness(t, func(h *harness, c *holdfast.Config) {
		c.BufferSize = 1 // The replies lie behind a full buffer.
		c.OnUpdate = func(ctx context.Context, u holdfast.Update) error {
			if u.Cursor.Seq != 3 {
				return nil
			}
			timeline, err := h.OpenTimeline(ctx, bob, holdfast.TimelineOptions{PageSize: 1})
			if err != nil {
				return holdfast.Permanent(err)
			}
			defer timeline.Close()
			err = errors.Join(timeline.LoadOlder(ctx), timeline.MarkRead(ctx), timeline.MarkRead(ctx))
			states <- timeline.State()
			return holdfast.Permanent(err)
		}
	})
	p := h.online()
	p.begin(at(inbox, 2), fresh)
	p.deliver(inbox, 3)
	first := p.expectEqual(messages, &protocol.MessagesCommand{Conversation: "user:bob", Limit: 1})
	p.deliver(inbox, 4, 5, 6)
	p.reply(first, &protocol.HistoryReply{Entries: []*protocol.Command{fromBob(3)}, More: true})
	older := p.expectEqual(messages, &protocol.MessagesCommand{Conversation: "user:bob", Limit: 1, BeforeSeq: 3})
	p.reply(older, &protocol.HistoryReply{Entries: []*protocol.Command{fromBob(1)}})
	p.reply(p.expectEqual(mark, &protocol.MarkCommand{Conversation: "user:bob", ReadSeq: 3, At: at(inbox, 3)}), nil)

	state := receive(t, states)
	equal(t, 2, len(state.Messages))
	equal(t, cursor(inbox, 1), state.Messages[0].Cursor)
	equal(t, false, state.HasOlder)
	must(t, h.Err())
}

func TestOpenViewsAreBounded(t *testing.T) {
	t.Parallel()
	h := newHarness(t, nil)
	p := h.fresh()
	var list *holdfast.List
	for range 256 {
		list = h.openList(p, holdfast.ListOptions{}, listWithBob(1, 1))
	}
	_, err := h.OpenTimeline(t.Context(), bob, holdfast.TimelineOptions{})
	is(t, err, holdfast.ResourceExhausted)
	list.Close()
	h.openList(p, holdfast.ListOptions{}, listWithBob(1, 1))
}
