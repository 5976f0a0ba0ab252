package codec

import (
	"testing"

	"github.com/gobwas/ws"
)

func TestSharedIsEncodedOnceForEachCodec(t *testing.T) {
	var codecs []*Codec
	encodings := 0
	for _, name := range []string{"a", "b", "c"} {
		codecs = append(codecs, &Codec{Subprotocol: name, OpCode: ws.OpText, Encode: func(head, _ []byte) ([]byte, []byte) {
			encodings++
			return []byte(name), head
		}})
	}
	shared := Shared{Command: []byte("hi")}
	for range 3 {
		for _, c := range codecs {
			if got := string(shared.Frame(c)); got != "\x81\x03"+c.Subprotocol+"hi" {
				t.Fatalf("%s gave %q", c.Subprotocol, got)
			}
		}
	}
	if encodings != len(codecs) {
		t.Errorf("it was encoded %d times", encodings)
	}
}
