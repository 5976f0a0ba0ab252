package follow

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/api/state"
)

func entry(seq uint64, marks ...string) *state.Entry {
	return &state.Entry{Seq: seq, Tag: uint32(100 + seq), PreviousTag: uint32(99 + seq), Marks: marks}
}

// at10 returns a subscription that is live at seq 10 of epoch "e".
func at10() *Subscription {
	s := new(Subscription)
	s.Answered(s.Call())
	s.Opened(&state.OpenResponse{Cursor: Position{"e", 10, 110}.In("s"), CheckedSeq: 10})
	s.Paged(&state.Page{HeadSeq: 10})
	s.CaughtUp()
	return s
}

func TestPush(t *testing.T) {
	tests := map[string]struct {
		epoch string
		entry *state.Entry
		taken bool
		need  Need
	}{
		"next entry":                   {"e", entry(11), true, Nothing},
		"repeat of the cursor":         {"e", entry(10), false, Nothing},
		"ahead":                        {"e", entry(12), false, Fetch},
		"late, or the store went back": {"e", entry(9), false, Fetch},
		"same seq, other history":      {"e", &state.Entry{Seq: 10, Tag: 7}, false, Fetch},
		"next seq, other history":      {"e", &state.Entry{Seq: 11, Tag: 7, PreviousTag: 6}, false, Fetch},
		"other epoch":                  {"f", entry(11), false, Fetch},
		"marked with others":           {"e", entry(11, "alice", "carol"), true, Nothing},
		"marked with the user":         {"e", entry(11, "alice", "bob"), true, Open},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			s := at10()
			taken := s.Take(tt.epoch, tt.entry, "bob")
			if !taken {
				s.Observe(Position{tt.epoch, tt.entry.GetSeq(), tt.entry.GetTag()})
			}
			if taken != tt.taken || s.Need() != tt.need {
				t.Errorf("taken %t, need %d; want %t, %d", taken, s.Need(), tt.taken, tt.need)
			}
		})
	}
}

func TestNothingPassesAMark(t *testing.T) {
	s := at10()
	s.Take("e", entry(11, "bob"), "bob")
	if s.Take("e", entry(12), "bob") || s.TakePaged(entry(12), "bob") || s.Admits("e", 0) {
		t.Error("a halted subscription let something through")
	}
	s.Answered(s.Call())
	if s.Opened(&state.OpenResponse{Cursor: s.Position().In("s"), Resumed: true, CheckedSeq: 12}) {
		t.Error("BEGIN is due although nothing changed for the client")
	}
	if !s.TakePaged(entry(12, "bob"), "bob") || !s.Following() {
		t.Error("a mark that was accounted for halted it")
	}
}

// The store may go back in time and put a removal at a seq that was once checked.
func TestOnlyTheOpeningsOwnPageIsChecked(t *testing.T) {
	open := func() *Subscription {
		s := new(Subscription)
		s.Opened(&state.OpenResponse{Cursor: Position{"e", 10, 110}.In("s"), CheckedSeq: 100})
		return s
	}
	pushed, fetched := open(), open()
	pushed.Take("e", entry(11, "bob"), "bob")
	fetched.Paged(&state.Page{HeadSeq: 100})
	fetched.TakePaged(entry(11, "bob"), "bob")
	if pushed.Following() || fetched.Following() {
		t.Error("it went past the mark")
	}
}

func TestEphemeralDoesNotOvertakeAMembershipChange(t *testing.T) {
	if s := at10(); !s.Admits("", 0) || !s.Admits("e", 10) || s.Admits("e", 11) || s.Admits("f", 1) {
		t.Error("wrong verdict")
	}
}

func TestRestartVoidsTheCallInFlight(t *testing.T) {
	s := at10()
	old := s.Call()
	s.Restart(Position{"e", 3, 0}, false)
	if s.Answered(old) || s.Need() != Open {
		t.Fatal("the old answer still applies")
	}
	if fresh := s.Call(); s.Answered(old) || !s.Answered(fresh) {
		t.Error("the answers were mixed up")
	}
}

func TestClientsEpochIsNotKeptAtAnyLength(t *testing.T) {
	var s Subscription
	s.Restart(Position{Epoch: strings.Repeat("e", 100000)}, false)
	if epoch := s.Position().Epoch; epoch == "" || len(epoch) > 128 {
		t.Errorf("the epoch has %d bytes", len(epoch))
	}
}

func TestEndIsToldOnlyToWhoAskedOrSaw(t *testing.T) {
	var unasked, asked Subscription
	asked.Restart(Position{}, false)
	begun := at10()
	if unasked.End() || !asked.End() || !begun.End() {
		t.Error("wrong verdict")
	}
	if begun.Halt(); begun.End() {
		t.Error("END was told twice")
	}
}

func TestFailedWaitsAndKeepsItsPlace(t *testing.T) {
	s := at10()
	s.End()
	s.Fail()
	if s.Ended() || s.Need() != Nothing {
		t.Errorf("it has ended: %t; it needs %v", s.Ended(), s.Need())
	}
	restored := Restore(s.Save("s"))
	s.Halt()
	for name, s := range map[string]*Subscription{"halted": s, "restored": &restored} {
		if s.Need() != Open || s.Position() != at10().Position() || s.End() {
			t.Errorf("%s: it should be opened from its position, and not tell END again: %+v", name, *s)
		}
	}
}

// FuzzSubscription plays a stream whose pushes are lost, repeated and reordered, whose answers come late, and whose
// reader is often full or moves to another process. The reader must get every entry once and in order.
func FuzzSubscription(f *testing.F) {
	for seed := range uint64(200) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var (
			s         Subscription
			head, got uint64
			begins    int
			inTransit []func()
		)
		write := func(e *state.Entry) {
			if got++; e.GetSeq() != got {
				t.Fatalf("wrote %d after %d", e.GetSeq(), got-1)
			}
		}
		ask := func() {
			need, from, page := s.Need(), Position{"e", s.Position().Seq, uint32(100 + s.Position().Seq)}, &state.Page{HeadSeq: head}
			if need == Nothing {
				return
			}
			for seq := from.Seq + 1; seq <= min(head, from.Seq+5); seq++ {
				page.Entries = append(page.Entries, entry(seq))
			}
			callID := s.Call()
			inTransit = append(inTransit, func() {
				if !s.Answered(callID) {
					return
				}
				if need == Open && s.Opened(&state.OpenResponse{Cursor: from.In("s"), Resumed: true}) {
					begins++
				}
				s.Paged(page)
				for _, e := range page.GetEntries()[:rng.IntN(len(page.GetEntries())+1)] {
					if s.TakePaged(e, "bob") {
						write(e)
					}
				}
			})
		}
		arrive := func() {
			i := rng.IntN(len(inTransit))
			event := inTransit[i]
			inTransit = slices.Delete(inTransit, i, i+1)
			event()
		}

		const last = 200
		for head < last {
			switch roll := rng.IntN(100); {
			case roll < 30:
				head++
				e := entry(head)
				for range rng.IntN(3) + int(head/last) { // Only a renewal finds a lost last push.
					inTransit = append(inTransit, func() {
						if rng.IntN(5) > 0 && s.Take("e", e, "bob") {
							write(e)
						} else {
							s.Observe(Position{"e", e.GetSeq(), e.GetTag()})
						}
					})
				}
			case roll < 31:
				s, inTransit = Restore(s.Save("s")), nil
			case roll < 50:
				ask()
			case len(inTransit) > 0:
				arrive()
			}
		}
		for ask(); len(inTransit) > 0; ask() {
			arrive()
		}
		if got != last || begins != 1 || !s.CaughtUp() {
			t.Errorf("came to rest at %d of %d, after %d BEGINs", got, last, begins)
		}
	})
}
