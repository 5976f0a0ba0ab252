package output

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestQueueGivesBackWhatWasPushed(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var (
		q    Queue
		want []byte
	)
	for i := range 20000 {
		if rng.IntN(2) == 0 {
			chunk := bytes.Repeat([]byte{byte(i)}, rng.IntN(20))
			q.push(chunk)
			want = append(want, chunk...)
			continue
		}
		buf := make([]byte, rng.IntN(50))
		got := q.peek(buf)
		if !bytes.Equal(got, want[:min(len(buf), len(want))]) {
			t.Fatalf("step %d: peeked %v of %v", i, got, want)
		}
		n := rng.IntN(len(got) + 1)
		q.discard(n)
		if want = want[n:]; (len(want) == 0) != (q.backlog == nil) || q.cost() < len(want) {
			t.Fatalf("step %d: size %d with %d bytes queued", i, q.cost(), len(want))
		}
	}
}
