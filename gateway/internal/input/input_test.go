package input

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
	"github.com/holdfast-im/holdfast/gateway/internal/wire"
)

func newParser(rate int) *Parser {
	return &Parser{Clock: clock.New(), Rate: rate, Decoder: wire.Decoder{MaxMessageBytes: 1 << 20}}
}

func frame(op ws.OpCode, fin bool, payload string) []byte {
	return ws.MustCompileFrame(ws.MaskFrame(ws.NewFrame(op, fin, []byte(payload))))
}

func message(payload string) []byte { return frame(ws.OpBinary, true, payload) }

// read gives r some bytes, as a connection does, and returns the messages that they complete.
func read(t *testing.T, p *Parser, r *Reader, fresh []byte, room bool) (messages []string) {
	t.Helper()
	borrowed := bytes.Clone(fresh)
	defer clear(borrowed)
	defer r.Retain(p, !room, 0)
	for r.Add(borrowed); ; {
		switch frame, violation := r.Next(p, ws.OpBinary, room); {
		case violation != nil:
			t.Fatal(violation)
		case frame.Kind == wire.Incomplete:
			return messages
		case frame.Kind == wire.Message:
			messages = append(messages, string(frame.Payload))
		}
	}
}

func TestInputMayBeCutAndHandedOverAnywhere(t *testing.T) {
	input := slices.Concat(message("one"), frame(ws.OpBinary, false, "t"), frame(ws.OpContinuation, true, "wo"), message("three"))
	for cut := range input {
		var before, after Reader
		p, saved := newParser(0), &state.SavedConnection{Upgraded: true}
		got := read(t, p, &before, input[:cut], true)
		before.Save(saved)
		before.Discard(p)
		after.Restore(saved, 0)
		after.Retain(p, false, 0)
		got = append(got, read(t, p, &after, input[cut:], true)...)
		if !slices.Equal(got, []string{"one", "two", "three"}) || after.Unparsed() != nil || p.Unfinished() != 0 {
			t.Fatalf("cut at %d: got %q, and %d bytes are still counted", cut, got, p.Unfinished())
		}
	}
}

func TestRateAllowsABurstAndThenHoldsFramesBack(t *testing.T) {
	var r Reader
	p := newParser(10)
	r.Start(0)
	if n := len(read(t, p, &r, bytes.Repeat(message("x"), 100), true)); n != 21 || !r.HeldBack() || r.NextFrameAt() != 100*time.Millisecond {
		t.Fatalf("took %d at once; held back is %t, until %v", n, r.HeldBack(), r.NextFrameAt())
	}
	p.Clock.Now = time.Second
	if n := len(read(t, p, &r, nil, true)); n != 10 {
		t.Errorf("took %d after a second", n)
	}
}

func TestFramesThatWaitForRoomAreNotUnfinished(t *testing.T) {
	var r Reader
	p := newParser(0)
	if got := read(t, p, &r, message("x"), false); got != nil || !r.HeldBack() || p.Unfinished() != 0 || r.StallDetail() != "" {
		t.Errorf("took %q, counted %d bytes, and says %q", got, p.Unfinished(), r.StallDetail())
	}
	if got := read(t, p, &r, message("y")[:4], true); len(got) != 1 || p.Unfinished() == 0 || !strings.Contains(r.StallDetail(), "a frame") {
		t.Errorf("took %q, counted %d bytes, and says %q", got, p.Unfinished(), r.StallDetail())
	}
}

func TestStalledMessageRanksAboveALargerOneThatIsOnItsWay(t *testing.T) {
	var stalled, arriving Reader
	p, large := newParser(0), message(strings.Repeat("x", 100000))
	p.Clock.Now = time.Second
	read(t, p, &stalled, large[:30000], true)
	p.Clock.Now = 5 * time.Second
	read(t, p, &arriving, large[:60000], true)
	if now := p.Clock.Now + 100*time.Millisecond; stalled.ByteSeconds(now) <= arriving.ByteSeconds(now) {
		t.Error("the message that has only just begun would be shed first")
	}
}
