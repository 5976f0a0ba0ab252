package check

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-im/holdfast/api/protocol"
)

const second = time.Second

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

// archiveRun is a run with an archive. Every message is sent and acknowledged at 10 s, and the feed gives it at 11 s.
type archiveRun struct {
	*run
	*Archive
	// feed, reread and stored edit what would otherwise be a copy of the logs, in the topic alone.
	feed, reread, stored func(topic []Event) []Event
}

func newArchiveRun() *archiveRun {
	same := func(events []Event) []Event { return events }
	r := &archiveRun{run: newRun(), Archive: &Archive{Stored: map[string][]Event{}}, feed: same, reread: same, stored: same}
	for i := range r.sends {
		r.sends[i].Time, r.sends[i].Answered = 10*second, 10*second
	}
	return r
}

func (r *archiveRun) check() Report {
	for _, stream := range slices.Sorted(maps.Keys(r.logs)) {
		edited := func(edit func([]Event) []Event) []Event {
			events := r.read(stream)[1:]
			for i := range events {
				events[i].Time = 11 * second
			}
			if stream == topic {
				return edit(events)
			}
			return events
		}
		r.Feed.Entries, r.Reread.Entries = append(r.Feed.Entries, edited(r.feed)...), append(r.Reread.Entries, edited(r.reread)...)
		r.Stored[stream] = edited(r.stored)
	}
	r.History.Archive = r.Archive
	return r.run.check()
}

func (r *archiveRun) fault(part Part, from, to int) {
	r.Faults = append(r.Faults, Fault{part, Span{seconds(from), seconds(to)}})
}

func (r *archiveRun) empty(at int) {
	r.Losses = append(r.Losses, Loss{Span: Span{seconds(at), seconds(at)}})
}

func (r *archiveRun) rewind(at, dumped int) {
	r.Losses = append(r.Losses, Loss{Span: Span{seconds(at), seconds(at)}, Rewound: true, Dumped: seconds(dumped)})
}

// rewindInOutage goes back to 5 s at 20 s, which excuses until 27 s.
func (r *archiveRun) rewindInOutage() {
	r.fault(Postgres, 19, 22)
	r.rewind(20, 5)
}

// loseLast takes the topic's last message away before anyone has seen it.
func (r *archiveRun) loseLast() { r.logs[topic] = r.logs[topic][:2] }

// reuseSeq has the feed give another last entry of the topic at 11 s, and the one that stays at 23 s.
func (r *archiveRun) reuseSeq() {
	r.feed = func(events []Event) []Event {
		orphan := events[2]
		orphan.At, events[2].Time = undone(3), 23*second
		return slices.Insert(events, 2, orphan)
	}
}

// restart has bob read the topic's first entry, be told a reason at a time, and read on from a seq.
func (r *archiveRun) restart(reason protocol.BeginReason, when int, from uint64) {
	again := begin(topic, reason, at(from))
	again.Time = seconds(when)
	r.topic = slices.Concat(r.read(topic, 1), []Event{again}, r.read(topic)[1+from:])
}

func (r *archiveRun) decide(kind RightKind, grants bool, asked, acked int) {
	r.Decisions = append(r.Decisions, Decision{Right{kind, "carol", "x"}, grants, seconds(asked), seconds(acked)})
}

func (r *archiveRun) probe(kind RightKind, allowed bool, when int) {
	r.Probes = append(r.Probes, Probe{Right: Right{kind, "carol", "x"}, Span: Span{seconds(when), seconds(when + 1)}, Allowed: allowed})
}

// pick makes an edit that keeps the entries with the given seqs.
func pick(seqs ...int) func([]Event) []Event {
	return func(events []Event) (picked []Event) {
		for _, seq := range seqs {
			picked = append(picked, events[seq-1])
		}
		return picked
	}
}

func TestCheckCatchesWhatIsPlantedWithAnArchive(t *testing.T) {
	type plant = func(*archiveRun)
	changed := func(events []Event) []Event { events[1].Message.Sum++; return events }
	late := func(events []Event) []Event { events[1].Time = 18 * second; return events }
	extra := func(content Content) func([]Event) []Event {
		return func(events []Event) []Event {
			return append(events, Event{Stream: topic, At: at(4), Time: 11 * second, Content: content})
		}
	}
	comesBack := func(kind RightKind) plant {
		return func(r *archiveRun) { r.decide(kind, false, 10, 11); r.probe(kind, true, 21) }
	}
	deletedGroup := func(r *archiveRun) {
		r.Feed.Entries = []Event{{Stream: "group:gone", At: at(1), Content: joins("carol")}}
		r.Decisions = []Decision{{Right: Right{Kind: Deletion, Object: "group:gone"}, Asked: second, Acked: second}}
	}
	const diverged = protocol.BeginReason_DIVERGED

	for _, tc := range []struct {
		name    string
		plant   plant
		want    []Rule
		excused Reason
	}{
		{"nothing", func(*archiveRun) {}, nil, ""},

		{"an entry twice in the feed", func(r *archiveRun) { r.feed = pick(1, 2, 2, 3) }, []Rule{Repeated}, ""},
		{"a hole in the feed", func(r *archiveRun) { r.feed = pick(1, 3) }, []Rule{Lost, Skipped}, ""},
		{"the feed out of order", func(r *archiveRun) { r.feed = pick(1, 3, 2) }, []Rule{Lost, Skipped}, ""},
		{"a feed that stops short", func(r *archiveRun) { r.feed, r.reread = pick(1, 2), pick(1, 2); r.empty(10) }, []Rule{Lost}, LostSoon},
		{"other content in the feed", func(r *archiveRun) { r.feed, r.stored = changed, changed; r.empty(10) }, []Rule{Disagreed}, LostSoon},
		{"a message in the feed that nobody sent", func(r *archiveRun) {
			r.feed, r.reread, r.stored = extra(message(9)), extra(message(9)), extra(message(9))
		}, []Rule{Invented}, ""},
		{"a feed that says it is truncated", func(r *archiveRun) { r.Feed.Truncated = true }, []Rule{Misled}, ""},
		{"a refusal of the feed's token", func(r *archiveRun) { r.Garbage = []string{"code 9"} }, []Rule{Garbled}, ""},

		{"a seq reused", (*archiveRun).reuseSeq, []Rule{Repeated}, ""},
		{"a seq reused after a rewind", func(r *archiveRun) { r.reuseSeq(); r.rewind(20, 5) }, []Rule{Repeated}, ""},
		{"a seq reused after Redis was emptied in an outage", func(r *archiveRun) { r.reuseSeq(); r.fault(Postgres, 19, 22); r.empty(20) }, []Rule{Repeated}, ""},
		{"a seq reused after a rewind in an outage", func(r *archiveRun) { r.reuseSeq(); r.rewindInOutage() }, nil, SeqReused},
		{"a seq reused that the dump had", func(r *archiveRun) { r.reuseSeq(); r.fault(Postgres, 19, 22); r.rewind(20, 12) }, []Rule{Repeated}, ""},
		{"a seq reused before the rewind", func(r *archiveRun) { r.reuseSeq(); r.fault(Postgres, 29, 32); r.rewind(30, 5) }, []Rule{Repeated}, ""},

		{"an entry twice when the feed is read again", func(r *archiveRun) { r.reread = pick(1, 2, 2, 3) }, []Rule{Repeated}, ""},
		{"a hole when the feed is read again", func(r *archiveRun) { r.reread = pick(1, 3) }, []Rule{Skipped}, ""},
		{"an early end when the feed is read again", func(r *archiveRun) { r.reread = pick(1, 2) }, []Rule{Lost}, ""},
		{"an entry that the follower missed", func(r *archiveRun) { r.reread = extra(Content{Other: "an event"}) }, []Rule{Skipped}, ""},

		{"an archived entry gone at the end", func(r *archiveRun) { r.stored = pick(1, 2); r.empty(10) }, []Rule{Lost}, ""},
		{"an archived entry not put back", func(r *archiveRun) { r.stored = pick(1, 2); r.rewindInOutage() }, []Rule{Lost}, ""},
		{"an orphan whose successor was lost", func(r *archiveRun) {
			r.feed = extra(Content{Other: "an event"})
			r.rewindInOutage()
			r.empty(23)
		}, nil, OrphanedThenLost},
		{"a stream that starts late at the end", func(r *archiveRun) { r.stored = pick(2, 3) }, []Rule{Skipped}, ""},
		{"an entry twice at the end", func(r *archiveRun) { r.stored = pick(1, 2, 2, 3) }, []Rule{Repeated}, ""},
		{"other content at the end", func(r *archiveRun) { r.stored = changed }, []Rule{Disagreed}, ""},
		{"an entry that is never archived", func(r *archiveRun) { r.stored = extra(Content{Other: "an event"}) }, []Rule{Lost}, ""},
		{"a deletion that the feed tells", func(r *archiveRun) { deletedGroup(r); r.Feed.Deleted = []string{"group:gone"} }, nil, ""},
		{"a deletion that the feed leaves out", deletedGroup, []Rule{Lost}, ""},
		{"a deletion that nobody asked for", func(r *archiveRun) { r.Feed.Deleted = []string{group} }, []Rule{Invented}, ""},

		{"a message lost", (*archiveRun).loseLast, []Rule{Lost}, ""},
		{"the receiver's copy lost", func(r *archiveRun) { r.logs["user:bob"] = nil }, []Rule{Lost}, ""},
		{"a message archived elsewhere than its reply said", func(r *archiveRun) { r.sends[1].At = undone(2) }, []Rule{Lost}, ""},
		{"a message lost soon after it was sent", func(r *archiveRun) { r.loseLast(); r.empty(12) }, nil, LostSoon},
		{"a message lost long after it was sent", func(r *archiveRun) { r.loseLast(); r.empty(14) }, []Rule{Lost}, ""},
		{"a message lost though Redis was emptied before it", func(r *archiveRun) { r.loseLast(); r.empty(9) }, []Rule{Lost}, ""},
		{"a message lost that the dump had", func(r *archiveRun) { r.loseLast(); r.rewind(12, 11) }, []Rule{Lost}, ""},
		{"a message lost in an outage", func(r *archiveRun) { r.loseLast(); r.fault(Postgres, 9, 40); r.empty(30) }, nil, LostInOutage},
		{"a message lost long after an outage", func(r *archiveRun) { r.loseLast(); r.fault(Postgres, 9, 20); r.empty(30) }, []Rule{Lost}, ""},
		{"a message lost in a later outage", func(r *archiveRun) { r.loseLast(); r.fault(Postgres, 20, 40); r.empty(30) }, []Rule{Lost}, ""},
		{"a message lost before a sweep", func(r *archiveRun) { r.loseLast(); r.fault(StateServer, 10, 11); r.empty(20) }, nil, LostWhileBehind},
		{"a message lost while the feed was late", func(r *archiveRun) { r.loseLast(); r.feed = late; r.empty(20) }, []Rule{Lost}, ""},
		{"the same on a busy machine", func(r *archiveRun) { r.loseLast(); r.feed, r.BusyMachine = late, true; r.empty(20) }, nil, LostWhileBehind},
		{"a message lost on a busy machine that kept up", func(r *archiveRun) { r.loseLast(); r.BusyMachine = true; r.empty(20) }, []Rule{Lost}, ""},
		{"a message lost after an earlier crash", func(r *archiveRun) { r.loseLast(); r.fault(StateServer, 8, 9); r.empty(20) }, []Rule{Lost}, ""},

		{"RESUMED at an archived cursor", func(r *archiveRun) { r.restart(protocol.BeginReason_RESUMED, 21, 1) }, nil, ""},
		{"TRIMMED", func(r *archiveRun) { r.Retained = 1; r.restart(protocol.BeginReason_TRIMMED, 21, 2) }, []Rule{Misled}, ""},
		{"TRIMMED after a rewind in an outage", func(r *archiveRun) { r.rewindInOutage(); r.restart(protocol.BeginReason_TRIMMED, 21, 2) }, []Rule{Misled}, ""},
		{"a first BEGIN where Redis's history starts", func(r *archiveRun) {
			r.Retained, r.topic = 1, append([]Event{begin(topic, protocol.BeginReason_FRESH, at(2))}, r.deliver(topic, 3)...)
			r.topic[0].Time = time.Minute
		}, []Rule{Misled}, ""},
		{"DIVERGED at an archived cursor", func(r *archiveRun) { r.rewind(20, 5); r.restart(diverged, 21, 0) }, []Rule{Misled}, ""},
		{"DIVERGED after a rewind in an outage", func(r *archiveRun) { r.rewindInOutage(); r.restart(diverged, 21, 0) }, nil, ReaderRewound},
		{"DIVERGED long after that", func(r *archiveRun) { r.rewindInOutage(); r.restart(diverged, 28, 0) }, []Rule{Misled}, ""},
		{"NEW_EPOCH at an archived cursor", func(r *archiveRun) {
			r.empty(20)
			r.topic = slices.Concat(r.read(topic, 1), []Event{begin(topic, protocol.BeginReason_NEW_EPOCH, Position{Epoch: "other"})},
				[]Event{begin(topic, protocol.BeginReason_NEW_EPOCH, at(0))}, r.deliver(topic, 1, 2, 3))
		}, []Rule{Misled}, ""},
		{"a loss that is announced", func(r *archiveRun) {
			r.topic = slices.Concat(r.fork(), []Event{begin(topic, diverged, at(0))}, r.deliver(topic, 1, 2, 3))
		}, nil, ""},
		{"a replay after a loss that leaves out the archive", func(r *archiveRun) {
			r.topic = slices.Concat(r.fork(), []Event{begin(topic, diverged, at(1))}, r.deliver(topic, 2, 3))
		}, []Rule{Misled}, ""},
		{"a loss that is not announced", func(r *archiveRun) {
			r.rewindInOutage()
			r.topic = slices.Concat(r.fork(), []Event{begin(topic, protocol.BeginReason_RESUMED, undone(2))}, r.deliver(topic, 3))
		}, []Rule{Disagreed}, ""},

		{"a removed member back", comesBack(Removal), []Rule{Reverted}, ""},
		{"a deleted group back", comesBack(Deletion), []Rule{Reverted}, ""},
		{"a block gone", comesBack(Block), []Rule{Reverted}, ""},
		{"a ban gone", comesBack(Ban), []Rule{Reverted}, ""},
		{"a recalled text back", comesBack(Recall), []Rule{Reverted}, ""},
		{"a lifted block back", func(r *archiveRun) {
			r.decide(Block, false, 5, 6)
			r.decide(Block, true, 10, 11)
			r.probe(Block, false, 21)
		}, []Rule{Reverted}, ""},
		{"a removed sender's message acknowledged", func(r *archiveRun) {
			r.Decisions = []Decision{{Right: Right{Removal, "alice", group}, Asked: second, Acked: 2 * second}}
		}, []Rule{Reverted}, ""},
		{"a decision that holds", func(r *archiveRun) { r.decide(Ban, false, 10, 11); r.probe(Ban, false, 21) }, nil, ""},
		{"a probe before the acknowledgement", func(r *archiveRun) { r.decide(Ban, false, 10, 22); r.probe(Ban, true, 21) }, nil, ""},
		{"a probe during the next decision", func(r *archiveRun) { comesBack(Block)(r); r.decide(Block, true, 22, 30) }, nil, ""},
		{"a probe after a decision that was given up", func(r *archiveRun) { r.decide(Recall, false, 10, 0); r.probe(Recall, true, 21) }, nil, ""},
		{"an addition lost", func(r *archiveRun) { r.decide(Removal, true, 10, 11); r.probe(Removal, false, 21) }, nil, ""},
		{"a right back after Redis was emptied in an outage", func(r *archiveRun) { comesBack(Block)(r); r.fault(Postgres, 19, 22); r.empty(20) }, []Rule{Reverted}, ""},
		{"a right back after a rewind", func(r *archiveRun) { comesBack(Block)(r); r.fault(StateServer, 19, 22); r.rewind(20, 5) }, []Rule{Reverted}, ""},
		{"a right back after a rewind in an outage", func(r *archiveRun) { comesBack(Block)(r); r.rewindInOutage() }, nil, DecisionRewound},
		{"a right back before the outage began", func(r *archiveRun) { comesBack(Block)(r); r.fault(Postgres, 23, 25); r.rewind(20, 5) }, []Rule{Reverted}, ""},
		{"a right back that the dump had taken", func(r *archiveRun) { comesBack(Block)(r); r.fault(Postgres, 19, 22); r.rewind(20, 12) }, []Rule{Reverted}, ""},
		{"a right back that was taken after the rewind", func(r *archiveRun) {
			r.rewindInOutage()
			r.decide(Block, false, 21, 23)
			r.probe(Block, true, 24)
		}, []Rule{Reverted}, ""},
		{"a right still back long after the outage", func(r *archiveRun) {
			r.rewindInOutage()
			r.decide(Block, false, 10, 11)
			r.probe(Block, true, 28)
		}, []Rule{Reverted}, ""},
		{"a right back from a dump that was made while it was", func(r *archiveRun) {
			r.rewindInOutage()
			r.fault(Postgres, 39, 42)
			r.rewind(40, 21)
			r.decide(Block, false, 10, 11)
			r.probe(Block, true, 41)
		}, nil, DecisionRewound},
		{"a right back at the end", func(r *archiveRun) { comesBack(Block)(r); r.rewindInOutage(); r.Probes[0].Final = true }, []Rule{Reverted}, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := newArchiveRun()
			tc.plant(r)
			report := r.check()
			if diff := cmp.Diff(tc.want, slices.Sorted(maps.Keys(report.Violations))); diff != "" {
				t.Errorf("rules broken (-want +got):\n%s%q", diff, report.Examples)
			}
			want := map[Reason]int{}
			if tc.excused != "" {
				want[tc.excused] = 1
			}
			if diff := cmp.Diff(want, report.Archive.Excused); diff != "" {
				t.Errorf("excuses used (-want +got):\n%s", diff)
			}
		})
	}
}
