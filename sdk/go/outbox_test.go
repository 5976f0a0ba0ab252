package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

// These tests run on synctest's clock. The server's dedupe window is the default of ten minutes.

var errDisk = errors.New("the disk is full")

// memoryOutbox is an OutboxStore whose writes can be made to fail.
type memoryOutbox struct {
	mu      sync.Mutex
	records map[string][]byte
	err     error
}

func (s *memoryOutbox) Load(context.Context) (map[string][]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.records), nil
}

func (s *memoryOutbox) Put(_ context.Context, key string, value []byte) error {
	return s.write(func() { s.records[key] = value })
}

func (s *memoryOutbox) Delete(_ context.Context, key string) error {
	return s.write(func() { delete(s.records, key) })
}

func (s *memoryOutbox) write(change func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		change()
	}
	return s.err
}

func (s *memoryOutbox) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
}

// outboxTest is a harness with an open outbox. Each of its messages has its ID as its content.
type outboxTest struct {
	*harness
	store   *memoryOutbox
	outbox  *holdfast.Outbox
	results chan holdfast.OutboxMessage
	errors  chan error
	shown   string // what OnChange saw last
}

// runOutbox runs a test with a store that has these records.
func runOutbox(t *testing.T, test func(*testing.T, *outboxTest), records ...*protocol.OutboxRecord) {
	synctest.Test(t, func(t *testing.T) {
		store := &memoryOutbox{records: map[string][]byte{}}
		for _, r := range records {
			store.records[r.GetMessage().GetUuid()] = encode(r)
		}
		o := &outboxTest{store: store, results: make(chan holdfast.OutboxMessage, 1024), errors: make(chan error, 16)}
		o.open(t)
		test(t, o)
	})
}

func (o *outboxTest) open(t *testing.T) {
	o.harness = newBubbleHarness(t, func(_ *harness, c *holdfast.Config) { c.Timeout = 24 * time.Hour })
	var err error
	o.outbox, err = o.OpenOutbox(t.Context(), o.store, holdfast.OutboxOptions{
		OnChange: func(outbox *holdfast.Outbox) { o.shown = describe(outbox.Messages()) },
		OnResult: func(m holdfast.OutboxMessage) { o.results <- m },
		OnError:  func(err error) { o.errors <- err },
	})
	must(t, err)
}

// restart replaces the client with a new one on the same store.
func (o *outboxTest) restart() {
	o.Close()
	receive(o.t, o.Done())
	o.open(o.t)
}

func describe(messages []holdfast.OutboxMessage) string {
	var words []string
	for _, m := range messages {
		words = append(words, m.Content+":"+m.State.String())
	}
	return strings.Join(words, " ")
}

func (o *outboxTest) add(to holdfast.Stream, ids ...string) {
	o.t.Helper()
	for _, id := range ids {
		_, err := o.outbox.Send(o.t.Context(), holdfast.Message{To: to, ID: id, Content: id})
		must(o.t, err)
	}
}

// shows checks what OnChange has seen, once the client has nothing left to do.
func (o *outboxTest) shows(want string) {
	o.t.Helper()
	synctest.Wait()
	equal(o.t, want, o.shown)
}

// record returns what the store has under an ID, or nil.
func (o *outboxTest) record(id string) *protocol.OutboxRecord {
	records, _ := o.store.Load(o.t.Context())
	if records[id] == nil {
		return nil
	}
	r := new(protocol.OutboxRecord)
	must(o.t, proto.Unmarshal(records[id], r))
	return r
}

func (o *outboxTest) wantSent(id string, want holdfast.Cursor) {
	o.t.Helper()
	m := receive(o.t, o.results)
	must(o.t, m.Err)
	equal(o.t, id+":sent", describe([]holdfast.OutboxMessage{m}))
	equal(o.t, want, m.Cursor)
}

func (o *outboxTest) wantFailed(id string, unknown bool, causes ...error) {
	o.t.Helper()
	m := receive(o.t, o.results)
	equal(o.t, id+":failed", describe([]holdfast.OutboxMessage{m}))
	is(o.t, m.Err, causes...)
	equal(o.t, unknown, errors.Is(m.Err, holdfast.ErrOutcomeUnknown))
}

func (p *peer) expectMessage(id string) *protocol.Command {
	p.t.Helper()
	var m protocol.MessageCommand
	cmd := p.expect(message, &m)
	equal(p.t, [2]string{id, id}, [2]string{m.GetUuid(), m.GetContent()})
	return cmd
}

func (p *peer) expectConfirm(id string, age time.Duration) *protocol.Command {
	p.t.Helper()
	var c protocol.ConfirmCommand
	cmd := p.expect(confirm, &c)
	equal(p.t, [2]string{"user:bob", id}, [2]string{c.GetConversation(), c.GetUuid()})
	if extra := time.Duration(c.GetAgeMs())*time.Millisecond - age; extra < 0 || extra > time.Second { // Backoff adds a little.
		p.t.Fatalf("CONFIRM has an age of %d ms, want %v", c.GetAgeMs(), age)
	}
	return cmd
}

// bubbleStart is the time at which synctest's clock starts.
var bubbleStart = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// attempted returns the record of the message "a", which an earlier process tried to send some time before the test.
func attempted(conversationType int32, age time.Duration) *protocol.OutboxRecord {
	return &protocol.OutboxRecord{
		Message:     &protocol.MessageCommand{Uuid: "a", Content: "a", ReceiverId: "bob", ConversationType: conversationType},
		AttemptedAt: bubbleStart.Add(-age).UnixMilli(),
	}
}

func TestOutboxSendsWhatWasNeverAttemptedAtAnyAgeAndInOrder(t *testing.T) {
	runOutbox(t, func(t *testing.T, o *outboxTest) {
		o.add(toBob.To, "c", "a", "b")
		o.shows("c:sending a:sending b:sending")
		time.Sleep(time.Hour)
		equal(t, 0, o.record("c").GetAttemptedAt())
		o.restart()
		o.shows("c:sending a:sending b:sending")
		equal(t, true, bubbleStart.Equal(o.outbox.Messages()[0].CreatedAt))

		p := o.online()
		for i, id := range []string{"c", "a", "b"} {
			cmd := p.expectMessage(id)
			equal(t, time.Now().UnixMilli(), o.record(id).GetAttemptedAt())
			o.expectNothing(p)
			p.ack(cmd, at(inbox, uint64(i+1)))
			o.wantSent(id, cursor(inbox, uint64(i+1)))
			equal(t, nil, o.record(id))
		}
	})
}

func TestOutboxSendsAgainWithinTheWindowAndAsksAfterIt(t *testing.T) {
	runOutbox(t, func(t *testing.T, o *outboxTest) {
		o.add(toBob.To, "a")
		p := o.online()
		p.expectMessage("a")
		time.Sleep(8 * time.Minute)
		p.cut()
		p = o.online()
		p.expectMessage("a")
		equal(t, bubbleStart.UnixMilli(), o.record("a").GetAttemptedAt())
		time.Sleep(time.Minute)
		p.cut()
		p = o.online()
		p.expectConfirm("a", 9*time.Minute)
		p.cut()
		time.Sleep(time.Hour)
		p = o.online()
		p.reply(p.expectConfirm("a", 69*time.Minute), &protocol.ConfirmReply{Stored: true, Cursor: at(inbox, 1)})
		o.wantSent("a", cursor(inbox, 1))
		o.expectNothing(p)
	})
}

func TestOutboxAsksAfterARestart(t *testing.T) {
	t.Run("stored, and only the receiver still has it", func(t *testing.T) {
		runOutbox(t, func(t *testing.T, o *outboxTest) {
			p := o.online()
			p.reply(p.expectConfirm("a", time.Second), &protocol.ConfirmReply{Stored: true})
			o.wantSent("a", holdfast.Cursor{})
			o.shows("")
			equal(t, nil, o.record("a"))
			o.expectNothing(p)
		}, attempted(protocol.ConversationDirect, time.Second))
	})
	t.Run("not stored", func(t *testing.T) {
		runOutbox(t, func(t *testing.T, o *outboxTest) {
			p := o.online()
			p.reply(p.expectConfirm("a", time.Hour), &protocol.ConfirmReply{})
			p.expectMessage("a")
			equal(t, time.Now().UnixMilli(), o.record("a").GetAttemptedAt())
			p.cut()
			p = o.online()
			p.ack(p.expectMessage("a"), at(inbox, 1))
			o.wantSent("a", cursor(inbox, 1))
		}, attempted(protocol.ConversationDirect, time.Hour))
	})
}

func TestWhenTheServerCannotTellTheClockDecides(t *testing.T) {
	for name, server := range map[string]struct {
		conversationType int32
		login            func() *protocol.LoginReply
		answers          []holdfast.Code
	}{
		"history is gone":    {protocol.ConversationDirect, offer, []holdfast.Code{holdfast.OutOfRange}},
		"no right to ask":    {protocol.ConversationDirect, offer, []holdfast.Code{holdfast.PermissionDenied}},
		"an old server":      {protocol.ConversationDirect, func() *protocol.LoginReply { return new(protocol.LoginReply) }, []holdfast.Code{12}},
		"a half-old cluster": {protocol.ConversationDirect, offer, slices.Repeat([]holdfast.Code{12}, 9)},
		"a topic":            {protocol.ConversationTopic, offer, nil},
	} {
		for age, resent := range map[time.Duration]bool{8 * time.Minute: true, 9 * time.Minute: false, -time.Minute: false} {
			t.Run(fmt.Sprint(name, " after ", age), func(t *testing.T) {
				runOutbox(t, func(t *testing.T, o *outboxTest) {
					p, reported := o.onlineWith(server.login()), age
					if age < 0 {
						reported = time.Since(time.Unix(0, 0))
					}
					for _, code := range server.answers {
						p.refuse(p.expectConfirm("a", reported), code)
					}
					if resent {
						p.ack(p.expectMessage("a"), at(inbox, 1))
						o.wantSent("a", cursor(inbox, 1))
						return
					}
					o.wantFailed("a", true)
					equal(t, 0, o.record("a").GetCode())
					o.expectNothing(p)
				}, attempted(server.conversationType, age))
			})
		}
	}
}

func TestRetryOfAnUnknownOutcomeAsksAgain(t *testing.T) {
	runOutbox(t, func(t *testing.T, o *outboxTest) {
		p := o.online()
		p.refuse(p.expectConfirm("a", time.Hour), holdfast.OutOfRange)
		o.wantFailed("a", true)
		before := o.outbox.Messages()[0].Err.Error()
		o.restart()
		equal(t, before, o.outbox.Messages()[0].Err.Error())

		p = o.online()
		o.expectNothing(p)
		must(t, o.outbox.Retry(t.Context(), "a"))
		var c protocol.ConfirmCommand
		p.reply(p.expect(confirm, &c), &protocol.ConfirmReply{Stored: true, Cursor: at(inbox, 1)})
		equal(t, uint64(time.Since(bubbleStart.Add(-time.Hour)).Milliseconds()), c.GetAgeMs())
		o.wantSent("a", cursor(inbox, 1))
	}, attempted(protocol.ConversationDirect, time.Hour))
}

func TestRefusalIsKeptAcrossARestart(t *testing.T) {
	for name, tc := range map[string]struct {
		codes   []holdfast.Code
		unknown bool
	}{
		"refused":                 {[]holdfast.Code{holdfast.PermissionDenied}, false},
		"exhausted three times":   {[]holdfast.Code{8, 8, 8}, false},
		"an internal error":       {[]holdfast.Code{holdfast.Internal}, true},
		"refused after an outage": {[]holdfast.Code{14, holdfast.PermissionDenied}, true},
	} {
		t.Run(name, func(t *testing.T) {
			runOutbox(t, func(t *testing.T, o *outboxTest) {
				o.add(toBob.To, "a")
				p, last := o.online(), tc.codes[len(tc.codes)-1]
				for _, code := range tc.codes {
					p.refuse(p.expectMessage("a"), code)
				}
				o.wantFailed("a", tc.unknown, last)
				o.restart()
				o.shows("a:failed")
				err := o.outbox.Messages()[0].Err
				refusal, _ := errors.AsType[*holdfast.Error](err)
				equal(t, holdfast.Error{Code: last, Message: "the cause"}, *refusal)
				equal(t, tc.unknown, errors.Is(err, holdfast.ErrOutcomeUnknown))

				p = o.online()
				must(t, o.outbox.Retry(t.Context(), "a"))
				p.expect(map[bool]protocol.CommandType{false: message, true: confirm}[tc.unknown], nil)
			})
		})
	}
}

func TestFailedMessageHoldsUpNoOtherAndItsRetryGoesLast(t *testing.T) {
	runOutbox(t, func(t *testing.T, o *outboxTest) {
		o.add(toBob.To, "a", "b", "c")
		p := o.online()
		p.refuse(p.expectMessage("a"), holdfast.PermissionDenied)
		o.wantFailed("a", false)
		b := p.expectMessage("b")
		o.add(team, "d")
		p.expectMessage("d")
		is(t, o.outbox.Retry(t.Context(), "b"), holdfast.FailedPrecondition)
		is(t, o.outbox.Retry(t.Context(), "x"), holdfast.NotFound)
		must(t, o.outbox.Retry(t.Context(), "a"))
		o.shows("b:sending c:sending d:sending a:sending")
		p.ack(b, at(inbox, 1))
		p.ack(p.expectMessage("c"), at(inbox, 2))
		p.expectMessage("a")
	})
}

func TestOnlyAFailedOrUnattemptedMessageIsDiscarded(t *testing.T) {
	runOutbox(t, func(t *testing.T, o *outboxTest) {
		o.add(toBob.To, "a", "b", "c", "d")
		o.shows("a:sending b:sending c:sending d:sending")
		must(t, o.outbox.Discard(t.Context(), "a")) // It is waiting for the connection.
		p := o.online()
		b := p.expectMessage("b")
		is(t, o.outbox.Discard(t.Context(), "b"), holdfast.FailedPrecondition)
		must(t, o.outbox.Discard(t.Context(), "c"))
		p.refuse(b, holdfast.Internal)
		p.ack(p.expectMessage("d"), at(inbox, 1))
		o.shows("b:failed d:sent")
		is(t, o.outbox.Discard(t.Context(), "d"), holdfast.FailedPrecondition)
		must(t, o.outbox.Discard(t.Context(), "b"))
		is(t, o.outbox.Discard(t.Context(), "b"), holdfast.NotFound)
		o.shows("d:sent")
		equal(t, 0, len(o.store.records))
	})
}

func TestSentMessageIsListedUntilItsCopyIsCommittedOrCannotCome(t *testing.T) {
	runOutbox(t, func(t *testing.T, o *outboxTest) {
		p := o.fresh()
		send := func(to holdfast.Stream, id string, stored *protocol.Cursor) {
			o.add(to, id)
			p.ack(p.expectMessage(id), stored)
			o.wantSent(id, cursor(stored.GetStream(), stored.GetSeq()))
		}
		send(toBob.To, "a", at(inbox, 2))
		p.deliver(inbox, 1)
		o.shows("a:sent")
		p.deliver(inbox, 2, 3)
		o.shows("")

		send(toBob.To, "after its copy", at(inbox, 3))
		send(holdfast.Topic("news"), "not followed", at("topic:news", 1))
		o.shows("")

		send(team, "left", at(string(team), 1))
		send(toBob.To, "lost", at(inbox, 4))
		o.shows("left:sent lost:sent")
		p.end(string(team), holdfast.PermissionDenied)
		o.shows("lost:sent")
		p.begin(&protocol.Cursor{Stream: inbox, Epoch: "e2"}, protocol.BeginReason_NEW_EPOCH)
		o.shows("")

		for seq := range uint64(101) {
			send(toBob.To, fmt.Sprint(seq), at(inbox, seq+1))
		}
		listed := o.outbox.Messages()
		equal(t, 100, len(listed))
		equal(t, "1", listed[0].ID)
	})
}

func TestOutboxWhoseStoreFails(t *testing.T) {
	runOutbox(t, func(t *testing.T, o *outboxTest) {
		o.add(toBob.To, "a")
		o.store.fail(errDisk)
		_, err := o.outbox.Send(t.Context(), toBob)
		is(t, err, errDisk)

		p := o.online()
		o.wantFailed("a", false, errDisk) // The time of the attempt could not be saved.
		is(t, receive(t, o.errors), errDisk)
		o.expectNothing(p)
		is(t, o.outbox.Retry(t.Context(), "a"), errDisk)
		is(t, o.outbox.Discard(t.Context(), "a"), errDisk)
		o.shows("a:failed")

		o.store.fail(nil)
		must(t, o.outbox.Retry(t.Context(), "a"))
		cmd := p.expectMessage("a")
		o.store.fail(errDisk)
		p.ack(cmd, at(inbox, 1))
		o.wantSent("a", cursor(inbox, 1))
		is(t, receive(t, o.errors), errDisk)

		o.store.fail(nil)
		o.restart()
		p = o.online()
		p.reply(p.expect(confirm, nil), &protocol.ConfirmReply{Stored: true, Cursor: at(inbox, 1)})
		o.wantSent("a", cursor(inbox, 1))
		equal(t, nil, o.record("a"))
	})
}

func TestUnreadableRecordFailsTheOpeningAndStays(t *testing.T) {
	for name, value := range map[string][]byte{
		"no protobuf": {0xff},
		"empty":       {},
		"another ID":  encode(attempted(protocol.ConversationDirect, 0)),
		"no receiver": encode(&protocol.OutboxRecord{Message: &protocol.MessageCommand{Uuid: "the key"}}),
	} {
		t.Run(name, func(t *testing.T) {
			h, store := newHarness(t, nil), &memoryOutbox{records: map[string][]byte{"the key": value}}
			if _, err := h.OpenOutbox(t.Context(), store, holdfast.OutboxOptions{}); err == nil || !strings.Contains(err.Error(), `"the key"`) {
				t.Fatalf("the error is %v", err)
			}
			equal(t, map[string][]byte{"the key": value}, store.records)
			clear(store.records)
			_, err := h.OpenOutbox(t.Context(), store, holdfast.OutboxOptions{})
			must(t, err)
		})
	}
}

func TestOutboxRefusesWhatItCannotHold(t *testing.T) {
	for name, tc := range map[string]struct{ size, fit int }{"many": {1, 1000}, "large": {65_000, 257}} {
		t.Run(name, func(t *testing.T) {
			runOutbox(t, func(t *testing.T, o *outboxTest) {
				o.outbox.Close()
				outbox, err := o.OpenOutbox(t.Context(), o.store, holdfast.OutboxOptions{})
				must(t, err)
				m := holdfast.Message{To: toBob.To, Content: strings.Repeat("a", tc.size+100)}
				for range tc.fit {
					_, err = outbox.Send(t.Context(), m)
					must(t, err)
				}
				_, err = outbox.Send(t.Context(), m)
				is(t, err, holdfast.ResourceExhausted)
			})
		})
	}
	runOutbox(t, func(t *testing.T, o *outboxTest) {
		o.add(toBob.To, "a", "a")
		for _, m := range []holdfast.Message{{To: toBob.To, ID: "a", Content: "other"}, {To: toBob.To, Ephemeral: true}, {To: "bob"}} {
			_, err := o.outbox.Send(t.Context(), m)
			is(t, err, holdfast.InvalidArgument)
		}
		o.shows("a:sending")
	})
}

func TestClosingLeavesMessagesWaiting(t *testing.T) {
	runOutbox(t, func(t *testing.T, o *outboxTest) {
		_, err := o.OpenOutbox(t.Context(), o.store, holdfast.OutboxOptions{})
		is(t, err, holdfast.FailedPrecondition)
		o.add(toBob.To, "a", "b")
		p := o.online()
		cmd := p.expectMessage("a")
		o.outbox.Close()
		p.ack(cmd, at(inbox, 1))
		o.expectNothing(p)
		is(t, o.outbox.Discard(t.Context(), "b"), holdfast.ErrOutboxClosed)

		outbox, err := o.OpenOutbox(t.Context(), o.store, holdfast.OutboxOptions{})
		must(t, err)
		p.expectConfirm("a", 0)
		p.close(protocol.CloseKicked)
		receive(t, o.Done())
		_, err = outbox.Send(t.Context(), toBob)
		is(t, err, holdfast.ErrClosed, holdfast.ErrKicked)
		o.restart()
		o.shows("a:sending b:sending")
		equal(t, 0, len(o.results))
	})
}

func TestSlowOnResultMissesNone(t *testing.T) {
	runOutbox(t, func(t *testing.T, o *outboxTest) {
		const count = 600
		o.results = make(chan holdfast.OutboxMessage)
		p := o.online()
		go func() {
			for seq := uint64(1); seq <= count; seq++ {
				cmd, err := p.read()
				if err != nil || p.tryWrite(&protocol.Command{Type: message, RequestId: cmd.GetRequestId(), Cursor: at(inbox, seq)}) != nil {
					return
				}
			}
		}()
		for i := range count {
			o.add(toBob.To, fmt.Sprint(i))
		}
		synctest.Wait()
		if o.record(fmt.Sprint(count-1)) == nil {
			t.Error("the outbox has sent everything while OnResult was blocked")
		}
		for i := range uint64(count) {
			o.wantSent(fmt.Sprint(i), cursor(inbox, i+1))
		}
	})
}
