package wire

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gobwas/ws"
	"github.com/google/go-cmp/cmp"
)

const testLimit = 70000

func masked(op ws.OpCode, fin bool, payload string) string {
	return string(ws.MustCompileFrame(ws.MaskFrameWith(ws.NewFrame(op, fin, []byte(payload)), [4]byte{1, 2, 3, 4})))
}

var long = strings.Repeat("x", testLimit)

var conversations = map[string]struct {
	bytes string
	want  []string
}{
	"one message":    {masked(ws.OpBinary, true, "hi"), []string{"message hi"}},
	"empty message":  {masked(ws.OpBinary, true, ""), []string{"message "}},
	"16-bit length":  {masked(ws.OpBinary, true, long[:126]), []string{"message " + long[:126]}},
	"at the limit":   {masked(ws.OpBinary, true, long), []string{"message " + long}},
	"over the limit": {masked(ws.OpBinary, true, long+"x")[:14], []string{"violation 1009"}},
	"endless length": {"\x82\xff\x7f\xff\xff\xff\xff\xff\xff\xff1234", []string{"violation 1009"}},
	"negative size":  {"\x82\xff\xff\xff\xff\xff\xff\xff\xff\xff1234", []string{"violation 1002"}},
	"fragments around a ping": {
		masked(ws.OpBinary, false, "abc") + masked(ws.OpPing, true, "p") + masked(ws.OpContinuation, false, "") + masked(ws.OpContinuation, true, "de"),
		[]string{"ping p", "message abcde"},
	},
	"fragments over the limit": {masked(ws.OpBinary, false, long) + masked(ws.OpContinuation, true, "x"), []string{"violation 1009"}},
	"message inside a message": {masked(ws.OpBinary, false, "") + masked(ws.OpBinary, true, "b"), []string{"violation 1002"}},
	"stray continuation":       {masked(ws.OpContinuation, true, "a"), []string{"violation 1002"}},
	"text":                     {masked(ws.OpText, true, "hi"), []string{"violation 1003"}},
	"unmasked":                 {"\x82\x01a", []string{"violation 1002"}},
	"reserved bit":             {"\xc2\x801234", []string{"violation 1002"}},
	"reserved opcode":          {masked(3, true, ""), []string{"violation 1002"}},
	"pong":                     {masked(ws.OpPong, true, "p"), []string{"pong"}},
	"long ping":                {masked(ws.OpPing, true, long[:126]), []string{"violation 1002"}},
	"fragmented ping":          {masked(ws.OpPing, false, ""), []string{"violation 1002"}},
	"close":                    {masked(ws.OpClose, true, "\x03\xe8bye"), []string{"close 1000"}},
	"close without a code":     {masked(ws.OpClose, true, ""), []string{"close 0"}},
	"close with half a code":   {masked(ws.OpClose, true, "\x03"), []string{"violation 1002"}},
	"close with code 1005":     {masked(ws.OpClose, true, "\x03\xed"), []string{"violation 1002"}},
	"close with bad UTF-8":     {masked(ws.OpClose, true, "\x03\xe8\xff"), []string{"violation 1007"}},
}

// decode feeds input in pieces of the sizes that next gives.
func decode(input []byte, next func() int) (events []string) {
	decoder := Decoder{MaxMessageBytes: testLimit}
	var partial Partial
	for start, end := 0, 0; ; {
		frame, n, violation := decoder.Next(input[start:end], ws.OpBinary, &partial)
		if violation != nil {
			return append(events, fmt.Sprint("violation ", violation.Code))
		}
		start += n
		switch frame.Kind {
		case Incomplete:
			if end == len(input) {
				return events
			}
			end = min(end+next(), len(input))
		case Message:
			events = append(events, "message "+string(frame.Payload))
		case Ping:
			events = append(events, "ping "+string(frame.Payload))
		case Pong:
			events = append(events, "pong")
		case Close:
			events = append(events, fmt.Sprint("close ", frame.Code))
		case Fragment:
		}
	}
}

func TestDecoder(t *testing.T) {
	for name, tt := range conversations {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tt.want, decode([]byte(tt.bytes), func() int { return 1 })); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

// FuzzDecoder checks that it does not matter how bytes are split.
func FuzzDecoder(f *testing.F) {
	for _, a := range conversations {
		for _, b := range conversations {
			if len(a.bytes)+len(b.bytes) < 1000 {
				f.Add([]byte(a.bytes+b.bytes), uint64(len(a.bytes)))
			}
		}
	}
	f.Fuzz(func(t *testing.T, input []byte, seed uint64) {
		rng := rand.New(rand.NewPCG(seed, 0))
		whole := decode(input, func() int { return len(input) })
		if split := decode(input, func() int { return 1 + rng.IntN(9) }); !slices.Equal(whole, split) {
			t.Errorf("whole: %q\nsplit: %q", whole, split)
		}
	})
}

func TestEncodedFramesMatchTheLibrarys(t *testing.T) {
	for _, size := range []int{0, 125, 126, 65535, 65536} {
		payload := []byte(long[:size])
		if !bytes.Equal(FrameStart(ws.OpBinary, payload, 0), ws.MustCompileFrame(ws.NewBinaryFrame(payload))) {
			t.Errorf("frames of %d bytes differ", size)
		}
	}
}

func TestCloseReasonIsCutBetweenCharacters(t *testing.T) {
	frame := CloseFrame(4001, strings.Repeat("é", 100))
	if code, reason := ws.ParseCloseFrameData(frame[2:]); code != 4001 || len(reason) != 122 || !utf8.ValidString(reason) {
		t.Errorf("got %d %q", code, reason)
	}
}
