package load

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

func TestTrackerJudgesEachNumber(t *testing.T) {
	for name, tc := range map[string]struct {
		numbers []uint32
		want    []verdict
		seen    int64
	}{
		"in order":           {[]uint32{0, 1, 2}, []verdict{fresh, fresh, fresh}, 3},
		"first is missing":   {[]uint32{1, 2}, []verdict{fresh, fresh}, 2},
		"repeat":             {[]uint32{0, 1, 0}, []verdict{fresh, fresh, repeated}, 2},
		"swap":               {[]uint32{1, 0, 2}, []verdict{fresh, late, fresh}, 3},
		"a late one repeats": {[]uint32{2, 0, 0}, []verdict{fresh, late, repeated}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			var tr tracker
			var got []verdict
			for _, n := range tc.numbers {
				got = append(got, tr.see(n))
			}
			if diff := cmp.Diff(tc.want, got); diff != "" || tr.seen() != tc.seen {
				t.Errorf("seen %d, want %d; verdicts (-want +got):\n%s", tr.seen(), tc.seen, diff)
			}
		})
	}
}

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, longest := range []time.Duration{100, time.Millisecond, time.Minute, 1<<63 - 1} {
		var h Histogram
		durations := make([]time.Duration, 1000)
		for i := range durations {
			durations[i] = time.Duration(random.Int64N(int64(longest)))
			h.Add(durations[i])
		}
		slices.Sort(durations)
		for q, exact := range map[float64]time.Duration{0.5: durations[499], 0.99: durations[989], 1: durations[999]} {
			if got := h.quantile(q); got < exact || got-exact > exact/100 || (q == 1 && got != exact) {
				t.Errorf("up to %v: quantile %v is %v, want %v", longest, q, got, exact)
			}
		}
	}
	if got := new(Histogram).Summary(); got != (Latency{}) {
		t.Errorf("an empty histogram gives %+v", got)
	}
}

func TestAMessageCostsNoAllocation(t *testing.T) {
	g := New(Config{MessageBytes: 128}).Arrange(Topics, 1)
	message := g.Flows[0].Message
	message.Content = make([]byte, g.MessageBytes)
	buffer := make([]byte, 0, 512)
	if n := testing.AllocsPerRun(10, func() { g.Protocol.AppendSend(buffer, message) }); n != 0 {
		t.Errorf("encoding allocates %v times", n)
	}

	var deliveries [][]byte
	receiver := &bareClient{User: g.Users[1], streams: []stream{{}, {Position: Position{Stream: "topic:a"}}}}
	for number := range uint32(11) {
		stamp{number: number}.put(message.Content)
		delivery, err := proto.Marshal(&protocol.Command{
			Type:   protocol.CommandType_MESSAGE,
			Data:   marshal(&protocol.MessageCommand{Content: string(message.Content)}),
			Cursor: &protocol.Cursor{Stream: string(receiver.Topic()), Seq: uint64(number) + 1, Tag: 7},
		})
		if err != nil {
			t.Fatal(err)
		}
		deliveries = append(deliveries, delivery)
	}
	g.Flows[0].sent.Store(11)
	g.pendingDeliveries.Store(11)
	n := testing.AllocsPerRun(10, func() {
		if err := g.Protocol.Decode(deliveries[0], receiver); err != nil {
			t.Fatal(err)
		}
		deliveries = deliveries[1:]
	})
	if n != 0 || g.pending() != 0 || g.Faults().Err() != nil {
		t.Errorf("checking allocates %v times, and leaves %d pending and %+v", n, g.pending(), g.Faults())
	}
}
