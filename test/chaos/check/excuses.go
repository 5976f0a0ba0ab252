package check

import (
	"cmp"
	"slices"
	"time"
)

// Reason is why something that would break a rule does not.
type Reason string

// The reasons. The first three are for an acknowledged message that the feed lacks. The others hold only after a rewind
// that met a fault of PostgreSQL.
const (
	LostSoon         Reason = "message lost soon after its acknowledgement"
	LostInOutage     Reason = "message lost while the archive was faulty"
	LostWhileBehind  Reason = "message lost while the archive was behind"
	SeqReused        Reason = "seq reused after an unchecked rewind"
	ReaderRewound    Reason = "reader taken back by an unchecked rewind"
	DecisionRewound  Reason = "decision undone by an unchecked rewind"
	OrphanedThenLost Reason = "orphan whose successor was lost"
)

// These bound how long archiving takes. They are the documented times, and a few seconds for a busy machine.
const (
	// archiveWithin is for an entry, while nothing is broken.
	archiveWithin = 3 * time.Second
	// recoverWithin is for catching up after a fault of PostgreSQL or Redis, and for applying decisions again.
	recoverWithin = 5 * time.Second
	// sweepWithin is for finding the streams that a StateServer has left.
	sweepWithin = 15 * time.Second
)

// lateSpans returns the times during which the feed owed a message that it took over half of archiveWithin to give.
// They are in order, and do not overlap.
func (c *checker) lateSpans() (merged []Span) {
	var late []Span
	for _, e := range c.Archive.Feed.Entries {
		if send := c.sendOf(c.stream(e.Stream), e.Message); send != nil && send.Answered > 0 && e.Time-send.Answered > archiveWithin/2 {
			late = append(late, Span{send.Answered, e.Time})
		}
	}
	slices.SortFunc(late, func(a, b Span) int { return cmp.Compare(a.From, b.From) })
	for _, s := range late {
		if last := len(merged) - 1; last >= 0 && merged[last].overlaps(s) {
			merged[last].To = max(merged[last].To, s.To)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// timeline is the faults and losses of a run, in order.
type timeline struct {
	faults []Fault
	losses []Loss
}

// newTimeline returns those that the test has brought about, and on a busy machine a fault for each late span.
func newTimeline(a *Archive, late []Span) timeline {
	faults := slices.Clone(a.Faults)
	if a.BusyMachine {
		for _, s := range late {
			faults = append(faults, Fault{lateFeed, s})
		}
	}
	slices.SortStableFunc(faults, func(a, b Fault) int { return cmp.Compare(a.From, b.From) })
	return timeline{faults, a.Losses}
}

// doneBy returns the time by which the archive has done the work that arose at a time. A fault that begins before then
// puts it off. For example, work from 10 s is done by 13 s, and by 19 s if PostgreSQL is down from 12 s to 14 s.
func (t timeline) doneBy(arose time.Duration) (done time.Duration, outage *Fault) {
	done = arose + archiveWithin
	for i, f := range t.faults {
		if f.From > done {
			break
		}
		end := f.To + recoverWithin
		if f.Part == StateServer {
			if arose > f.To {
				continue // The work arose on a StateServer that still runs.
			}
			end = f.To + sweepWithin
		}
		if done = max(done, end); f.Part == Postgres && end > arose && outage == nil {
			outage = &t.faults[i]
		}
	}
	return done, outage
}

// mayLose returns why Redis may have lost something that was written during a span before it was archived, or "".
func (t timeline) mayLose(written Span) Reason {
	done, outage := t.doneBy(written.To)
	for _, loss := range t.losses {
		switch {
		case loss.To < written.From || loss.From > done || loss.Rewound && written.To < loss.Dumped:
		case loss.From <= written.To+archiveWithin && (outage == nil || outage.From > loss.To):
			return LostSoon
		case outage != nil && outage.From <= loss.To:
			return LostInOutage
		default:
			return LostWhileBehind
		}
	}
	return ""
}

// An uncheckedRewind met a fault of PostgreSQL, so chat may have gone on before Redis was compared with the archive.
type uncheckedRewind struct {
	undone Span // what was written then may be missing from Redis
	lasts  Span // until it has been put back or applied again
}

func (t timeline) uncheckedRewinds() (rewinds []uncheckedRewind) {
	for _, loss := range t.losses {
		done, outage := t.doneBy(loss.To)
		if !loss.Rewound || outage == nil {
			continue
		}
		r := uncheckedRewind{undone: Span{loss.Dumped, loss.To}, lasts: Span{max(loss.From, outage.From), done}}
		for _, earlier := range rewinds {
			if earlier.lasts.To >= loss.Dumped { // The dump may lack what that one undid.
				r.undone.From = min(r.undone.From, earlier.undone.From)
			}
		}
		rewinds = append(rewinds, r)
	}
	return rewinds
}

// Settled returns the time from which no rewind so far excuses anything, unless the feed is late.
func (a *Archive) Settled() (at time.Duration) {
	for _, r := range newTimeline(a, nil).uncheckedRewinds() {
		at = max(at, r.lasts.To)
	}
	return at
}

// rewoundBetween reports whether something that was written during one span may be missing from Redis during another.
func (c *checker) rewoundBetween(written, read Span) bool {
	for _, r := range c.rewinds {
		if r.undone.overlaps(written) && r.lasts.overlaps(read) {
			return true
		}
	}
	return false
}

// excuse counts the use of a reason if it holds, and reports whether it does.
func (c *checker) excuse(reason Reason, holds bool) bool {
	if holds {
		c.report.Archive.Excused[reason]++
	}
	return holds
}

// readerIsRewound excuses what a reader is told while Redis lacks entries that it will get back.
func (c *checker) readerIsRewound(when time.Duration) bool {
	return c.excuse(ReaderRewound, c.rewoundBetween(Span{0, when}, Span{when, when}))
}
