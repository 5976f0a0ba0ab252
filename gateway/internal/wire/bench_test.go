package wire

import (
	"testing"

	"github.com/gobwas/ws"
)

func BenchmarkDecode128(b *testing.B) {
	decoder, input := Decoder{MaxMessageBytes: testLimit}, []byte(masked(ws.OpBinary, true, long[:128]))
	b.ReportAllocs()
	for b.Loop() {
		decoder.Next(input, ws.OpBinary, new(Partial))
	}
}

func BenchmarkUpgrade(b *testing.B) {
	input := []byte(opening)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Upgrade(input, 0, handshakeLimit); err != nil {
			b.Fatal(err)
		}
	}
}

func TestOnlyAPayloadIsAllocated(t *testing.T) {
	decoder, message := Decoder{MaxMessageBytes: testLimit}, masked(ws.OpBinary, true, long[:128])
	for input, want := range map[string]float64{message: 1, message[:50]: 0, masked(ws.OpPong, true, ""): 0} {
		buf := []byte(input)
		if got := testing.AllocsPerRun(100, func() { decoder.Next(buf, ws.OpBinary, new(Partial)) }); got != want {
			t.Errorf("%v allocations for %q, want %v", got, input, want)
		}
	}
}
