package holdfast_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

var toBob = holdfast.Message{To: holdfast.User("bob"), Content: "hello"}

func TestSendAddressesEachKindOfConversation(t *testing.T) {
	h := newHarness(t, nil)
	p := h.online()
	for to, conversation := range map[holdfast.Stream]int32{holdfast.User("a:b"): 1, holdfast.Group("a:b"): 2, holdfast.Topic("a:b"): 3} {
		result := h.send(holdfast.Message{To: to, Content: "hi", Extra: []byte{1}, Type: 4, ID: "id"})
		var got protocol.MessageCommand
		p.ack(p.expect(message, &got), at(inbox, 1))
		equal(t, &protocol.MessageCommand{Uuid: "id", Type: 4, Content: "hi", ReceiverId: "a:b", ConversationType: conversation, Extra: []byte{1}}, &got)
		wantStored(t, result, cursor(inbox, 1))
	}
}

func wantStored(t *testing.T, result <-chan sent, want holdfast.Cursor) {
	t.Helper()
	got := receive(t, result)
	must(t, got.err)
	equal(t, want, got.at)
}

func TestBadMessageIsRefusedAtHome(t *testing.T) {
	h := newHarness(t, nil)
	h.onlineWith(&protocol.LoginReply{MaxSendBytes: 1000})
	for want, m := range map[string]holdfast.Message{
		"must start with":        {To: "bob"},
		"user ID is empty":       {To: holdfast.User("")},
		"control character":      {To: toBob.To, ID: "\x00"},
		"not valid UTF-8":        {To: toBob.To, Content: "\xff"},
		"the limit is 65536":     {To: toBob.To, Extra: make([]byte, 1<<16)},
		"server's limit is 1000": {To: toBob.To, Extra: make([]byte, 1000)},
	} {
		_, err := h.Send(t.Context(), m)
		is(t, err, holdfast.InvalidArgument)
		if !strings.Contains(err.Error(), want) {
			t.Errorf("error %q does not say %q", err, want)
		}
	}
}

func TestResendKeepsItsIDAndItsPlace(t *testing.T) {
	h := newHarness(t, nil)
	p := h.online()
	var first, got protocol.MessageCommand
	firstResult := h.send(toBob)
	cmd := p.expect(message, &first)
	secondResult := h.send(holdfast.Message{To: toBob.To, Content: "second"})

	// Another conversation is not held up.
	elsewhere := h.send(holdfast.Message{To: holdfast.Group("team")})
	p.ack(p.expect(message, &got), at("group:team", 1))
	equal(t, "team", got.GetReceiverId())
	wantStored(t, elsewhere, cursor("group:team", 1))

	p.refuse(cmd, holdfast.Unavailable)
	p.expect(message, &got)
	equal(t, &first, &got)
	p.cut()
	p = h.online()
	p.ack(p.expect(message, &got), at(inbox, 1))
	equal(t, &first, &got)
	wantStored(t, firstResult, cursor(inbox, 1))

	p.ack(p.expect(message, &got), at(inbox, 2))
	if got.GetContent() != "second" || got.GetUuid() == first.GetUuid() {
		t.Errorf("got %v after %v", &got, &first)
	}
	wantStored(t, secondResult, cursor(inbox, 2))
}

func TestRefusalSaysWhetherTheOutcomeIsKnown(t *testing.T) {
	for name, tc := range map[string]struct {
		codes   []holdfast.Code
		unknown bool
	}{
		"refused":                 {[]holdfast.Code{holdfast.PermissionDenied}, false},
		"exhausted three times":   {[]holdfast.Code{8, 8, 8}, false},
		"an internal error":       {[]holdfast.Code{holdfast.Internal}, true},
		"refused after an outage": {[]holdfast.Code{14, 14, 14, 14, holdfast.PermissionDenied}, true},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, nil)
			p := h.online()
			result := h.send(toBob)
			for _, code := range tc.codes {
				p.refuse(p.expect(message, nil), code)
			}
			err := receive(t, result).err
			refusal, _ := errors.AsType[*holdfast.Error](err)
			equal(t, holdfast.Error{Code: tc.codes[len(tc.codes)-1], Message: "the cause"}, *refusal)
			equal(t, tc.unknown, errors.Is(err, holdfast.ErrOutcomeUnknown))
		})
	}
}

func TestCancelledSend(t *testing.T) {
	h := newHarness(t, nil)
	p := h.online()
	ctx, cancel := context.WithCancel(t.Context())
	send := func() error { _, err := h.Send(ctx, toBob); return err }
	inFlight := async(send)
	p.expect(message, nil)
	cancel()
	is(t, receive(t, inFlight), context.Canceled, holdfast.ErrOutcomeUnknown)

	neverSent := send()
	is(t, neverSent, context.Canceled)
	isNot(t, neverSent, holdfast.ErrOutcomeUnknown)
}

// echo delivers to alice the message that she is sending.
func (h *harness) echo(p *peer, m *protocol.MessageCommand) {
	h.t.Helper()
	p.write(entry(at(inbox, 1), &protocol.MessageCommand{
		Uuid: m.GetUuid(), SenderId: "alice", ReceiverId: m.GetReceiverId(), SentAt: time.Now().UnixMilli(),
	}))
	h.updated(inbox, 1)
}

func TestOwnDeliverySettlesNoSend(t *testing.T) {
	for name, fail := range map[string]func(*harness, *peer, *protocol.Command) *peer{
		"after a reply 14":   func(_ *harness, p *peer, cmd *protocol.Command) *peer { p.refuse(cmd, holdfast.Unavailable); return p },
		"after a lost reply": func(h *harness, p *peer, _ *protocol.Command) *peer { p.cut(); return h.online(at(inbox, 1)) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, nil)
			p := h.fresh()
			result := h.send(toBob)
			var first, again protocol.MessageCommand
			cmd := p.expect(message, &first)
			h.echo(p, &first)
			p = fail(h, p, cmd)
			p.ack(p.expect(message, &again), at(inbox, 2))
			equal(t, &first, &again)
			wantStored(t, result, cursor(inbox, 2))
		})
	}
}

func TestPastTheDedupeWindowTheOutcomeIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newBubbleHarness(t, nil)
		p := h.fresh()
		result := h.send(toBob)
		var m protocol.MessageCommand
		p.expect(message, &m)
		h.echo(p, &m)
		time.Sleep(time.Second) // The window itself.
		p.cut()

		p = h.onlineWith(&protocol.LoginReply{DedupeSeconds: 1}, at(inbox, 1))
		is(t, receive(t, result).err, holdfast.ErrOutcomeUnknown)
		go func() { _, _ = h.Call(t.Context(), 1000, nil) }()
		p.expect(1000, nil) // And no MESSAGE before it.
	})
}

func TestEphemeralIsSentOnce(t *testing.T) {
	typing := holdfast.Message{To: toBob.To, Content: "typing", Ephemeral: true}
	h := newHarness(t, nil)
	is(t, receive(t, h.send(typing)).err, holdfast.ErrNotConnected)
	p := h.online()
	result := h.send(typing)
	var got protocol.MessageCommand
	p.refuse(p.expect(message, &got), holdfast.Unavailable)
	equal(t, true, got.GetEphemeral())
	is(t, receive(t, result).err, holdfast.Unavailable)
}

func TestHistoryIsAskedAgainAndMovesNoCursor(t *testing.T) {
	h := newHarness(t, nil)
	p := h.fresh()
	var page holdfast.Page
	result := async(func() (err error) { page, err = h.History(t.Context(), inbox, 9, 2); return err })
	p.expect(history, nil)
	p.cut()
	p = h.online(at(inbox, 0))
	var got protocol.HistoryCommand
	p.reply(p.expect(history, &got), &protocol.HistoryReply{More: true, Entries: []*protocol.Command{
		entry(at(inbox, 8), &protocol.MessageCommand{Content: "eight"}),
		entry(at(inbox, 7), &protocol.MessageCommand{Content: "seven"}),
	}})
	equal(t, &protocol.HistoryCommand{Stream: inbox, BeforeSeq: 9, Limit: 2}, &got)
	must(t, receive(t, result))
	if !page.More || len(page.Entries) != 2 || page.Entries[1].Message.Content != "seven" || page.Entries[1].Cursor != cursor(inbox, 7) {
		t.Errorf("got %+v", page)
	}
	p.cut()
	h.online(at(inbox, 0))
}

func TestCallIsNeverRepeated(t *testing.T) {
	h := newHarness(t, nil)
	p := h.online()
	_, err := h.Call(t.Context(), 999, nil)
	is(t, err, holdfast.InvalidArgument)

	var reply []byte
	call := func() (err error) { reply, err = h.Call(t.Context(), 1001, []byte("ping")); return err }
	result := async(call)
	cmd := p.expect(1001, nil)
	equal(t, "ping", string(cmd.GetData()))
	p.write(&protocol.Command{Type: 1001, RequestId: cmd.GetRequestId(), Data: []byte("pong"), Cursor: at(inbox, 1)})
	must(t, receive(t, result))
	equal(t, "pong", string(reply))

	result = async(call)
	p.expect(1001, nil)
	p.cut()
	is(t, receive(t, result), holdfast.ErrOutcomeUnknown)
}
