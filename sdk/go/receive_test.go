package holdfast_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

// store has no lock: the race detector checks that its methods never overlap.
type store struct {
	cursors map[holdfast.Stream]holdfast.Cursor
	commit  func(u holdfast.Update, save func()) error
	loadErr []error
}

func (s *store) Cursors(context.Context) ([]holdfast.Cursor, error) {
	if len(s.loadErr) > 0 {
		err := s.loadErr[0]
		if s.loadErr = s.loadErr[1:]; err != nil {
			return nil, err
		}
	}
	return slices.Collect(maps.Values(s.cursors)), nil
}

func (s *store) Commit(_ context.Context, u holdfast.Update) error {
	return s.commit(u, func() { s.cursors[u.Cursor.Stream] = u.Cursor })
}

// withStore starts the inbox at 120.
func withStore(s *store) func(*harness, *holdfast.Config) {
	return func(_ *harness, c *holdfast.Config) {
		s.cursors = map[holdfast.Stream]holdfast.Cursor{inbox: cursor(inbox, 120)}
		c.OnUpdate, c.Store = nil, s
	}
}

func TestEveryKindOfUpdate(t *testing.T) {
	ephemeral := make(chan holdfast.Message, 1)
	h := newHarness(t, func(_ *harness, c *holdfast.Config) { c.OnEphemeral = func(m holdfast.Message) { ephemeral <- m } })
	p := h.fresh()
	for i, tc := range []struct {
		frame *protocol.Command
		want  holdfast.Update
	}{
		{
			entry(nil, &protocol.MessageCommand{Uuid: "id", Type: 4, Content: "hi", ReceiverId: "a:b", ConversationType: 2, Extra: []byte{1}, SenderId: "bob", SentAt: 5}),
			holdfast.Update{Message: &holdfast.Message{To: "group:a:b", Content: "hi", Extra: []byte{1}, Type: 4, ID: "id", From: "bob", SentAt: time.UnixMilli(5)}},
		},
		{
			&protocol.Command{Type: protocol.CommandType_MEMBERSHIP, Data: encode(&protocol.Membership{GroupId: "team", Added: []string{"alice"}})},
			holdfast.Update{Membership: &holdfast.Membership{Group: "team", Added: []string{"alice"}}},
		},
		{&protocol.Command{Type: 99, Data: []byte{1}}, holdfast.Update{Unknown: &holdfast.Unknown{Type: 99, Data: []byte{1}}}},
		{&protocol.Command{Type: message, Data: []byte{0xff}}, holdfast.Update{Unknown: &holdfast.Unknown{Type: 3, Data: []byte{0xff}}}},
		{beginFrame(nil, protocol.BeginReason_TRIMMED), holdfast.Update{Begin: &holdfast.Begin{Reason: holdfast.Trimmed, Truncated: true}}},
		{
			&protocol.Command{Type: protocol.CommandType_BEGIN, Data: encode(&protocol.Begin{Reason: 77, Snapshot: []byte{}})},
			holdfast.Update{Begin: &holdfast.Begin{Reason: 77, Snapshot: []byte{}}},
		},
	} {
		seq := uint64(i + 1)
		tc.frame.Cursor, tc.want.Cursor, tc.want.Previous = at(inbox, seq), cursor(inbox, seq), cursor(inbox, seq-1)
		p.write(&protocol.Command{Type: 98}) // Neither a reply nor a delivery.
		p.write(tc.frame)
		equal(t, tc.want, receive(t, h.updates))
	}
	p.write(entry(nil, &protocol.MessageCommand{Content: "typing", Ephemeral: true}))
	equal(t, "typing", receive(t, ephemeral).Content)
}

func TestBeginIsTruncatedUnlessItIsAtTheStartOrHasASnapshot(t *testing.T) {
	for name, tc := range map[string]struct {
		seq   uint64
		begin *protocol.Begin
		want  bool
	}{
		"at the start":               {0, &protocol.Begin{Reason: fresh}, false},
		"with an empty snapshot":     {15, &protocol.Begin{Reason: fresh, Snapshot: []byte{}}, false},
		"the server says so":         {15, &protocol.Begin{Reason: fresh, Truncated: true}, true},
		"the server lacks the field": {15, &protocol.Begin{Reason: fresh}, true},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, nil)
			h.online().write(&protocol.Command{Type: protocol.CommandType_BEGIN, Cursor: at(inbox, tc.seq), Data: encode(tc.begin)})
			equal(t, tc.want, h.updated(inbox, tc.seq).Begin.Truncated)
		})
	}
}

func TestGapIsRepairedOnTheSameConnection(t *testing.T) {
	h := newHarness(t, nil)
	p := h.fresh()
	p.deliver(inbox, 1, 1, 3, 4)
	cmd := p.expectSubscribe(&protocol.SubscribeCommand{Stream: inbox, Resume: at(inbox, 1)})
	p.begin(at(inbox, 50), protocol.BeginReason_TRIMMED) // Of the old subscription.
	p.refuse(cmd, holdfast.Unavailable)
	e := receive(t, h.streams)
	equal(t, holdfast.StreamInterrupted, e.State)
	is(t, e.Err, holdfast.Unavailable)

	p.resume(at(inbox, 1))
	p.deliver(inbox, 2, 3, 4)
	p.live(at(inbox, 4))
	h.updated(inbox, 1, 2, 3, 4)
	equal(t, holdfast.StreamEvent{Stream: inbox, State: holdfast.StreamLive}, receive(t, h.streams))
}

func TestFailedCommitResumesFromTheStore(t *testing.T) {
	for name, tc := range map[string]struct {
		saved  bool
		resume uint64
		want   []uint64
	}{
		"it did not happen": {false, 120, []uint64{121, 122}},
		"it did happen":     {true, 121, []uint64{122}},
	} {
		t.Run(name, func(t *testing.T) {
			broken, busy := errors.New("broken"), errors.New("busy")
			s, failed := &store{loadErr: []error{busy, nil, busy}}, false
			h := newHarness(t, withStore(s))
			s.commit = func(u holdfast.Update, save func()) error {
				if failed || tc.saved {
					save()
				}
				if !failed {
					failed = true
					return broken
				}
				h.updates <- u
				return nil
			}
			is(t, h.start().state(holdfast.Disconnected).Err, busy)
			p := h.online(at(inbox, 120))
			p.begin(at(inbox, 120), resumed)
			p.deliver(inbox, 121, 122)
			is(t, receive(t, h.streams).Err, broken)
			is(t, receive(t, h.streams).Err, busy)
			p.reply(p.expect(pause, nil), nil)
			p.resume(at(inbox, tc.resume))
			p.deliver(inbox, 121, 122)
			h.updated(inbox, tc.want...)
		})
	}
}

func TestPermanentCommitErrorStops(t *testing.T) {
	raced := errors.New("raced")
	h := newHarness(t, withStore(&store{commit: func(holdfast.Update, func()) error { return holdfast.Permanent(raced) }}))
	p := h.online(at(inbox, 120))
	p.begin(at(inbox, 120), resumed)
	p.deliver(inbox, 121)
	for _, err := p.read(); err == nil; { // A PAUSE may come before the close frame.
		_, err = p.read()
	}
	receive(t, h.Done())
	is(t, h.Err(), holdfast.ErrClosed, raced)
}

func TestBadStoredCursorStops(t *testing.T) {
	h := newHarness(t, func(_ *harness, c *holdfast.Config) {
		c.OnUpdate, c.Store = nil, &store{cursors: map[holdfast.Stream]holdfast.Cursor{inbox: {Stream: inbox, Seq: 3}}}
	})
	if err := h.Connect(t.Context()); err == nil || !strings.Contains(err.Error(), "no valid epoch") {
		t.Errorf("got %v", err)
	}
}

func TestReconnectWaitsForARunningCommit(t *testing.T) {
	release, asked := make(chan struct{}), make(chan struct{}, 8)
	h := newHarness(t, func(h *harness, c *holdfast.Config) {
		c.OnUpdate = blockAt(h, 1, release)
		c.Token = func(context.Context) (string, error) { asked <- struct{}{}; return "token", nil }
	})
	p := h.fresh()
	p.deliver(inbox, 1, 2)
	h.updated(inbox, 1)
	p.cut()
	receive(t, asked)
	receive(t, asked) // The next generation has started, so 2 is stale.
	close(release)
	p = h.online(at(inbox, 1))
	p.begin(at(inbox, 1), resumed)
	p.deliver(inbox, 2, 3)
	h.updated(inbox, 2, 3)
}

// sendAt is an OnUpdate that reports each update, and answers the one at seq.
func sendAt(h *harness, seq uint64) func(context.Context, holdfast.Update) error {
	return func(_ context.Context, u holdfast.Update) error {
		if u.Cursor.Seq == seq {
			if _, err := h.Send(context.Background(), toBob); err != nil {
				return err
			}
		}
		h.updates <- u
		return nil
	}
}

func TestSendFromACommitWithTheReplyBehindAFlood(t *testing.T) {
	const flood = 2000
	h := newHarness(t, func(h *harness, c *holdfast.Config) { c.BufferSize, c.OnUpdate = 4096, sendAt(h, 1) })
	p := h.fresh()
	p.deliver(inbox, 1)
	cmd := p.expect(message, nil)
	for seq := range uint64(flood) {
		p.deliver(inbox, seq+2)
	}
	p.ack(cmd, at(inbox, flood+2))

	// The flood has ignored PAUSE. The client kept 16 bufferfuls, and asks again for the rest.
	var again protocol.SubscribeCommand
	cmd = p.expect(subscribe, &again)
	kept := again.GetResume().GetSeq()
	if kept < 1 || kept > 16*20 {
		t.Fatalf("resumes at %d", kept)
	}
	p.reply(cmd, nil)
	p.begin(at(inbox, kept), resumed)
	p.deliver(inbox, kept+1)
	for seq := range kept + 1 {
		h.updated(inbox, seq+1)
	}
}

func TestSendFromACommitPausesTheStreamAndKeepsWhatWasOnItsWay(t *testing.T) {
	for name, code := range map[string]holdfast.Code{"paused": 0, "by a server without PAUSE": holdfast.Unimplemented} {
		t.Run(name, func(t *testing.T) {
			const last = 50 // about four bufferfuls
			h := newHarness(t, func(h *harness, c *holdfast.Config) { c.BufferSize, c.OnUpdate = 4096, sendAt(h, 1) })
			p := h.fresh()
			p.deliver(inbox, 1)
			send := p.expect(message, nil)
			for seq := uint64(2); seq <= last; seq++ {
				p.deliver(inbox, seq)
			}
			var got protocol.SubscribeCommand
			p.refuse(p.expect(pause, &got), code)
			equal(t, inbox, got.GetStream())
			p.ack(send, at(inbox, last+1))

			p.resume(at(inbox, last))
			p.deliver(inbox, last+1)
			for seq := range uint64(last + 1) {
				h.updated(inbox, seq+1)
			}
		})
	}
}

func TestSendFromACommitAcrossAReconnect(t *testing.T) {
	t.Parallel()
	h := newHarness(t, func(h *harness, c *holdfast.Config) { c.OnUpdate = sendAt(h, 1) })
	p := h.fresh()
	p.deliver(inbox, 1)
	p.expect(message, nil)
	p.cut()

	p = h.accept()
	var got protocol.LoginCommand
	p.reply(p.expect(login, &got), &protocol.LoginReply{UserId: "alice"})
	equal(t, []*protocol.Cursor{at(inbox, 0)}, got.GetResume())
	p.begin(at(inbox, 0), resumed)
	p.deliver(inbox, 1, 2)
	p.ack(p.expect(message, nil), at(inbox, 3))

	p.resume(at(inbox, 1))
	p.deliver(inbox, 2)
	h.updated(inbox, 1, 2)
}

func TestReadingWaitsForTheApplication(t *testing.T) {
	t.Parallel()
	const count = 800 // of 60 kB: more than the sockets' buffers hold
	release := make(chan struct{})
	h := newHarness(t, func(h *harness, c *holdfast.Config) { c.OnUpdate = blockAt(h, 1, release) })
	p := h.fresh()
	written := async(func() (err error) {
		big := &protocol.MessageCommand{Extra: make([]byte, 60_000)}
		for seq := uint64(1); seq <= count && err == nil; seq++ {
			err = p.tryWrite(entry(at(inbox, seq), big))
		}
		return err
	})
	select {
	case err := <-written:
		t.Fatalf("the client read everything while its commit was blocked: %v", err)
	case <-time.After(time.Second):
	}
	close(release)
	for seq := range uint64(count) {
		h.updated(inbox, seq+1)
	}
	must(t, receive(t, written))
}

func TestGroupEndsAndBeginsAgain(t *testing.T) {
	const team = "group:team"
	h := newHarness(t, nil)
	p := h.fresh()
	p.begin(at(team, 4), fresh)
	p.deliver(team, 5)
	p.end(team, holdfast.PermissionDenied)
	h.updated(team, 4, 5)
	e := receive(t, h.streams)
	equal(t, holdfast.StreamEnded, e.State)
	is(t, e.Err, holdfast.PermissionDenied)

	p.begin(at(team, 30), fresh)
	p.reply(p.expectSubscribe(&protocol.SubscribeCommand{Stream: team, Resume: at(team, 5)}), nil)
	p.begin(at(team, 30), protocol.BeginReason_REJOINED)
	if begin := h.updated(team, 30).Begin; begin.Reason != holdfast.Rejoined || !begin.Lost() {
		t.Errorf("got %+v", begin)
	}
}
