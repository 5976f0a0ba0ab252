package check

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-im/holdfast/api/protocol"
)

const (
	topic = "topic:prices"
	group = "group:team"
)

func at(seq uint64) Position { return Position{Epoch: "e", Seq: seq, Tag: uint32(seq)} }

// undone is the position of an entry that the store lost, with the seq of another.
func undone(seq uint64) Position { return Position{Epoch: "e", Seq: seq, Tag: 1000 + uint32(seq)} }

func message(n int) Content { return Content{Message: Message{Sender: "alice", N: n, Sum: 7}} }

func joins(users ...string) Content { return Content{Change: &Change{Stream: group, Added: users}} }

func leaves(users ...string) Content { return Content{Change: &Change{Stream: group, Removed: users}} }

func begin(stream string, reason protocol.BeginReason, at Position) Event {
	return Event{Kind: Begin, Stream: stream, Reason: reason, At: at}
}

// run is a faultless history, into which a test plants a fault. alice sends messages 0 to 2 to a topic, 3 to bob, and 4
// to 6 to a group, of which bob is no member for 5.
type run struct {
	logs  map[string][]Content
	sends []Send
	// topic and group are what bob sees of those, if not what is in the logs.
	topic, group []Event
	bob          Conn
	History
}

func newRun() *run {
	r := &run{
		logs: map[string][]Content{
			topic:        {message(0), message(1), message(2)},
			"user:alice": {message(3)},
			"user:bob":   {message(3)},
			group:        {joins("alice", "bob"), message(4), leaves("bob"), message(5), joins("bob"), message(6)},
		},
		bob: Conn{Addr: "gateway", Opened: time.Second, Closed: time.Minute},
	}
	r.Retained = 100
	r.Changes = []Change{*joins("alice", "bob").Change, *leaves("bob").Change, *joins("bob").Change}
	for n, stream := range []string{topic, topic, topic, "user:bob", group, group, group} {
		r.sends = append(r.sends, Send{Stream: stream, Sum: 7, First: n + 1, Acked: n + 1, At: at([]uint64{1, 2, 3, 1, 2, 4, 6}[n])})
	}
	r.group = slices.Concat(r.read(group, 1, 2, 3), []Event{{Kind: End, Stream: group}, begin(group, protocol.BeginReason_REJOINED, at(4))}, r.deliver(group, 5, 6))
	return r
}

func (r *run) deliver(stream string, seqs ...uint64) (events []Event) {
	for _, seq := range seqs {
		events = append(events, Event{Kind: Delivery, Stream: stream, At: at(seq), Content: r.logs[stream][seq-1]})
	}
	return events
}

// read begins a stream and delivers the given entries, or else all.
func (r *run) read(stream string, seqs ...uint64) []Event {
	if seqs == nil {
		for i := range r.logs[stream] {
			seqs = append(seqs, uint64(i+1))
		}
	}
	return append([]Event{begin(stream, protocol.BeginReason_FRESH, at(0))}, r.deliver(stream, seqs...)...)
}

func (r *run) recall(seq uint64) []Event {
	return []Event{{Kind: Asked, Stream: group}, {Kind: Recalled, Stream: group, At: at(seq), Content: r.logs[group][seq-1]}}
}

// fork is bob reading the topic's first entry, and a second that the store then lost.
func (r *run) fork() []Event {
	return append(r.read(topic, 1), Event{Kind: Delivery, Stream: topic, At: undone(2), Content: message(1)})
}

func (r *run) check() Report {
	if r.topic == nil {
		r.topic = r.read(topic)
	}
	r.bob.Events = slices.Concat(r.topic, r.read("user:bob"), r.group)
	alice := &Conn{Events: slices.Concat(r.read(topic), r.read("user:alice"), r.read(group))}
	r.Clients = []*Client{
		{User: "alice", Follows: []string{topic, "user:alice"}, Sends: r.sends, Conns: []*Conn{alice}},
		{User: "bob", Follows: []string{topic, "user:bob"}, Conns: []*Conn{&r.bob}},
	}
	r.Heads = map[string]Position{}
	for stream, log := range r.logs {
		r.Heads[stream] = at(uint64(len(log)))
	}
	return Check(&r.History)
}

func TestCheckCatchesWhatIsPlanted(t *testing.T) {
	swap := func(r *run) {
		r.logs[topic] = []Content{message(1), message(0), message(2)}
		r.sends[0].At, r.sends[1].At = at(2), at(1)
	}
	killed := Excuse{Addr: "gateway", Code: Abrupt, From: 59 * time.Second, To: 59 * time.Second}
	closed := func(change func(*Excuse)) func(*run) {
		return func(r *run) {
			r.bob.Code, r.Excuses = Abrupt, []Excuse{killed}
			change(&r.Excuses[0])
		}
	}

	for _, tc := range []struct {
		name  string
		plant func(*run)
		want  []Rule
	}{
		{"nothing", func(*run) {}, nil},

		{"an acknowledged message that was never stored", func(r *run) { r.logs[topic] = r.logs[topic][:2] }, []Rule{Lost}},
		{"a direct message in the sender's inbox alone", func(r *run) { r.logs["user:bob"] = nil }, []Rule{Lost}},
		{"a direct message in the receiver's inbox alone", func(r *run) { r.logs["user:alice"] = nil }, []Rule{Lost}},
		{"an acknowledgement with the wrong cursor", func(r *run) { r.sends[1].At = undone(2) }, []Rule{Lost}},
		{"an acknowledged removal that did not happen", func(r *run) { r.Changes = append(r.Changes, *leaves("alice").Change) }, []Rule{Lost}},
		{"a loss that was brought about on purpose", func(r *run) { r.logs[topic], r.LostData = r.logs[topic][:2], true }, nil},
		{"a delivery left out", func(r *run) { r.topic = r.read(topic, 1, 3) }, []Rule{Skipped}},
		{"the last delivery left out", func(r *run) { r.topic = r.read(topic, 1, 2) }, []Rule{LeftBehind}},
		{"a member who is never let back in", func(r *run) { r.group = r.read(group, 1, 2, 3) }, []Rule{LeftBehind}},
		{"a send without an answer", func(r *run) { r.sends[2].Acked = 0 }, []Rule{Unserved}},
		{"a member's send refused", func(r *run) { r.sends[4].Refusal = 7 }, []Rule{Unserved}},

		{"a message stored twice", func(r *run) { r.logs[topic] = append(r.logs[topic], message(0)) }, []Rule{Repeated}},
		{"an entry delivered twice", func(r *run) { r.topic = r.read(topic, 1, 2, 2, 3) }, []Rule{Repeated}},

		{"messages stored out of order", swap, []Rule{Reordered}},
		{"a resend overtaken while its outcome was unknown", func(r *run) { swap(r); r.sends[0].Acked = 3; r.sends[2].First = 4 }, nil},
		{"entries delivered out of order", func(r *run) { r.topic = r.read(topic, 2, 1, 3) }, []Rule{Repeated, Skipped}},

		{"a message that nobody sent", func(r *run) { r.logs[topic] = append(r.logs[topic], message(9)) }, []Rule{Invented}},
		{"a message in the wrong stream", func(r *run) { r.logs[topic] = append(r.logs[topic], message(3)) }, []Rule{Invented}},
		{"content changed for one reader", func(r *run) { r.topic = r.read(topic); r.topic[2].Message.Sum++ }, []Rule{Disagreed}},

		{"a delivery after removal", func(r *run) { r.group = r.read(group) }, []Rule{Leaked}},
		{"history from between memberships", func(r *run) { r.group = slices.Insert(r.group, 5, r.recall(4)...) }, []Rule{Leaked}},
		{"history from before the latest joining", func(r *run) { r.group = append(r.group, r.recall(2)...) }, []Rule{Leaked}},
		{"history from within a membership", func(r *run) { r.group = append(r.group, r.recall(6)...) }, nil},
		{"another user's inbox", func(r *run) { r.group = append(r.group, r.read("user:alice")...) }, []Rule{Leaked}},
		{"a message from a removed member", func(r *run) {
			r.logs[group][2] = leaves("alice", "bob")
			r.group[3].Content = r.logs[group][2]
		}, []Rule{Leaked}},

		{"an event, which nobody sent", func(r *run) { r.logs[topic] = append(r.logs[topic], Content{Other: "an event"}) }, nil},
		{"an event for one reader and a message for another", func(r *run) {
			r.topic = r.read(topic, 1, 2, 3)
			r.topic[3].Content = Content{Other: "an event"}
		}, []Rule{Disagreed}},

		{"a delivery without BEGIN", func(r *run) { r.topic = r.deliver(topic, 1, 2, 3) }, []Rule{Misled}},
		{"END for a member", func(r *run) { r.group = append(r.group, Event{Kind: End, Stream: group}) }, []Rule{Misled}},
		{"a gap called RESUMED", func(r *run) {
			r.topic = slices.Concat(r.read(topic, 1), []Event{begin(topic, protocol.BeginReason_RESUMED, at(2))}, r.deliver(topic, 3))
		}, []Rule{Misled}},
		{"a gap called TRIMMED though history is whole", func(r *run) {
			r.topic = slices.Concat(r.read(topic, 1), []Event{begin(topic, protocol.BeginReason_TRIMMED, at(2))}, r.deliver(topic, 3))
		}, []Rule{Misled}},
		{"a gap that trimming explains", func(r *run) {
			r.Retained = 1
			r.topic = slices.Concat(r.read(topic, 1), []Event{begin(topic, protocol.BeginReason_TRIMMED, at(2))}, r.deliver(topic, 3))
		}, nil},
		{"a gap called TRIMMED before history was full", func(r *run) {
			r.Retained, r.sends[2].Time = 1, time.Minute
			r.topic = slices.Concat(r.read(topic, 1), []Event{begin(topic, protocol.BeginReason_TRIMMED, at(2))}, r.deliver(topic, 3))
		}, []Rule{Misled}},
		{"a first BEGIN past what is retained", func(r *run) {
			r.topic = append([]Event{begin(topic, protocol.BeginReason_FRESH, at(2))}, r.deliver(topic, 3)...)
		}, []Rule{Misled}},
		{"a first BEGIN at the reader's joining", func(r *run) {
			r.group = append([]Event{begin(group, protocol.BeginReason_FRESH, at(4))}, r.deliver(group, 5, 6)...)
		}, nil},
		{"a reader led across a fork", func(r *run) { r.topic = append(r.fork(), r.deliver(topic, 3)...) }, []Rule{Disagreed}},
		{"a reader told of a fork", func(r *run) {
			r.topic = slices.Concat(r.fork(), []Event{begin(topic, protocol.BeginReason_DIVERGED, at(0))}, r.deliver(topic, 1, 2, 3))
		}, nil},
		{"DIVERGED without a fork", func(r *run) {
			r.topic = slices.Concat(r.read(topic, 1), []Event{begin(topic, protocol.BeginReason_DIVERGED, at(0))}, r.deliver(topic, 1, 2, 3))
		}, []Rule{Misled}},

		{"a close when its gateway was killed", closed(func(*Excuse) {}), nil},
		{"a close when another gateway was killed", closed(func(e *Excuse) { e.Addr = "other" }), []Rule{Dropped}},
		{"an abrupt close in a drain", closed(func(e *Excuse) { e.Code = protocol.CloseDraining }), []Rule{Dropped}},
		{"a close long after a fault", closed(func(e *Excuse) { e.From, e.To = 2*time.Second, 3*time.Second }), []Rule{Dropped}},
		{"a close before a fault", closed(func(e *Excuse) { e.From, e.To = time.Hour, time.Hour }), []Rule{Dropped}},
		{"a second reply", func(r *run) { r.bob.Garbage = []string{"a reply out of turn"} }, []Rule{Garbled}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := newRun()
			tc.plant(r)
			report := r.check()
			if diff := cmp.Diff(tc.want, slices.Sorted(maps.Keys(report.Violations))); diff != "" {
				t.Errorf("rules broken (-want +got):\n%s%q", diff, report.Examples)
			}
		})
	}
}
