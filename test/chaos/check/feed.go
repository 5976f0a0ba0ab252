package check

import (
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// A fedStream is what a feed has given of one stream.
type fedStream struct {
	entries  map[Position]*Event // orphans included
	messages map[Message]bool    // likewise
	current  []*Event            // without orphans; the entry with seq n is at n-1
}

// has reports whether an entry is in the feed and is no orphan.
func (f *fedStream) has(at Position) bool {
	return f != nil && at.Seq > 0 && at.Seq <= uint64(len(f.current)) && f.current[at.Seq-1].At == at
}

// checkArchive applies the rules that only a run with an archive has, except those for sends and readers.
func (c *checker) checkArchive() {
	a := c.Archive
	report := &ArchiveReport{Decisions: map[string]int{}, Probes: map[string]int{}, Excused: map[Reason]int{}}
	late := c.lateSpans()
	for _, s := range late {
		report.LateFor += s.To - s.From
	}
	c.report.Archive, c.timeline = report, newTimeline(a, late)
	c.rewinds = c.timeline.uncheckedRewinds()
	for _, loss := range a.Losses {
		if loss.Rewound {
			report.Rewound++
		} else {
			report.Emptied++
		}
	}
	var counted time.Duration // up to which UncheckedFor reaches
	for _, r := range c.rewinds {
		report.Unchecked++
		report.UncheckedFor += max(0, r.lasts.To-max(r.lasts.From, counted))
		counted = max(counted, r.lasts.To)
	}
	for _, garbage := range a.Garbage {
		c.violate(Garbled, "%s", garbage)
	}

	c.fed, report.Fed = c.followFeed(), len(a.Feed.Entries)
	c.checkDeleted()
	for name, entries := range a.Stored {
		report.Stored += len(entries)
		c.checkStored(name, entries)
	}
	for name, f := range c.fed {
		report.Orphans += len(f.entries) - len(f.current)
		if _, exists := a.Stored[name]; !exists && !slices.Contains(a.Feed.Deleted, name) {
			c.violate(Lost, "%s is gone, and the feed does not say that it was deleted", name)
		}
	}
	for _, s := range c.streams {
		if i := slices.IndexFunc(s.kept, func(e *entry) bool { return !c.fed[s.name].has(e.at) }); i >= 0 {
			c.violate(Lost, "readers ended with %s %v, which the feed lacks or has replaced", s.name, s.kept[i].at)
		}
	}
	c.checkReread()
	c.checkDecisions()
}

// followFeed sorts the feed into streams, and checks that each entry comes once, in its turn, and as readers saw it.
func (c *checker) followFeed() map[string]*fedStream {
	fed := map[string]*fedStream{}
	for i := range c.Archive.Feed.Entries {
		e := &c.Archive.Feed.Entries[i]
		f := fed[e.Stream]
		if f == nil {
			f = &fedStream{entries: map[Position]*Event{}, messages: map[Message]bool{}}
			fed[e.Stream] = f
		}
		if f.entries[e.At] != nil {
			c.violate(Repeated, "the feed gave %s %v twice", e.Stream, e.At)
			continue
		}
		f.entries[e.At], f.messages[e.Message] = e, true

		switch head := uint64(len(f.current)); {
		case e.At.Seq == 0 || e.At.Seq > head+1 || e.At.Seq > 1 && e.At.Epoch != f.current[0].At.Epoch:
			c.violate(Skipped, "the feed gave %s %v after %d entries", e.Stream, e.At, head)
			continue
		case e.At.Seq <= head:
			if old := f.current[e.At.Seq-1]; !c.excuse(SeqReused, c.mayBeOrphan(old, Span{0, e.Time})) {
				c.violate(Repeated, "the feed gave %s %v at %v, and %v at %v", e.Stream, old.At, old.Time, e.At, e.Time)
			}
			f.current = f.current[:e.At.Seq-1]
		}
		c.checkFedEntry(e, f.current)
		f.current = append(f.current, e)
	}
	return fed
}

// mayBeOrphan reports whether an entry of the feed may have lost its seq during a span.
func (c *checker) mayBeOrphan(e *Event, during Span) bool {
	written := Span{0, e.Time}
	if send := c.sendOf(c.stream(e.Stream), e.Message); send != nil {
		written.From = send.Time
	}
	return c.rewoundBetween(written, during)
}

func (c *checker) checkFedEntry(e *Event, before []*Event) {
	s := c.stream(e.Stream)
	switch known := s.entries[e.At]; {
	case known == nil:
		if e.Change == nil && e.Other == "" && c.sendOf(s, e.Message) == nil {
			c.violate(Invented, "%v, which the feed has at %s %v, was not sent there", e.Message, s.name, e.At)
		}
	case !known.equal(e.Content):
		c.violate(Disagreed, "the feed has other content at %s %v than was delivered", s.name, e.At)
	case len(before) > 0 && known.previous != before[len(before)-1].At:
		c.violate(Disagreed, "the feed has %s %v after %v, and a reader got it after %v",
			s.name, e.At, before[len(before)-1].At, known.previous)
	}
}

// checkDeleted checks what the feeds say besides their entries.
func (c *checker) checkDeleted() {
	deleted := map[string]bool{}
	for _, d := range c.Archive.Decisions {
		if d.Kind == Deletion {
			deleted[d.Object] = true
		}
	}
	for _, feed := range []*Feed{&c.Archive.Feed, &c.Archive.Reread} {
		if feed.Truncated {
			c.violate(Misled, "the feed says that it is truncated, though the archive keeps everything")
		}
		for _, name := range feed.Deleted {
			if !deleted[name] {
				c.violate(Invented, "the feed says that %s was deleted", name)
			}
		}
	}
}

// checkStored checks that a stream reads at the end exactly as the feed gave it, without the orphans.
func (c *checker) checkStored(name string, stored []Event) {
	f := c.fed[name]
	for i, e := range stored {
		switch seq := uint64(i + 1); {
		case e.At.Seq < seq:
			c.violate(Repeated, "%s reads %v where seq %d is due", name, e.At, seq)
		case e.At.Seq > seq:
			c.violate(Skipped, "%s reads %v where seq %d is due", name, e.At, seq)
		case !f.has(e.At):
			c.violate(Lost, "%s ends with %v, which the feed lacks or has replaced", name, e.At)
		case !f.current[i].equal(e.Content):
			c.violate(Disagreed, "%s reads otherwise at %v than the feed gave it", name, e.At)
		default:
			continue
		}
		return
	}
	if f == nil || len(f.current) <= len(stored) {
		return
	}
	// The feed shows no successor of an orphan if a further loss took that before it was archived.
	first := f.current[len(stored)]
	lostLater := func(l Loss) bool { return c.mayBeOrphan(first, Span{l.From - archiveWithin, l.From - 1}) }
	if !c.excuse(OrphanedThenLost, slices.ContainsFunc(c.Archive.Losses, lostLater)) {
		c.violate(Lost, "the feed gave %s up to seq %d, and it ends at %d", name, len(f.current), len(stored))
	}
	f.current = f.current[:len(stored)]
}

// checkReread checks that a reader who starts at the end gets the same entries, with or without the orphans.
func (c *checker) checkReread() {
	heads := map[string]uint64{}
	for _, e := range c.Archive.Reread.Entries {
		switch f := c.fed[e.Stream]; {
		case f == nil || f.entries[e.At] == nil:
			c.violate(Skipped, "the feed has %s %v, and did not give it to the reader who followed it", e.Stream, e.At)
		case !f.has(e.At):
		case e.At.Seq <= heads[e.Stream]:
			c.violate(Repeated, "the feed, read again, gave %s %v after seq %d", e.Stream, e.At, heads[e.Stream])
		default:
			if e.At.Seq > heads[e.Stream]+1 {
				c.violate(Skipped, "the feed, read again, gave %s %v after seq %d", e.Stream, e.At, heads[e.Stream])
			}
			heads[e.Stream] = e.At.Seq
		}
	}
	for name := range c.Archive.Stored {
		if f := c.fed[name]; f != nil && heads[name] < uint64(len(f.current)) {
			c.violate(Lost, "the feed, read again, ends %s at seq %d of %d", name, heads[name], len(f.current))
		}
	}
}

// checkArchived checks that the feed has an acknowledged message in each of its streams.
func (c *checker) checkArchived(m Message, send *Send) {
	own, to := c.fed[send.replyStream(m.Sender)], c.fed[send.Stream]
	if own != nil && own.entries[send.At] != nil && own.entries[send.At].Message == m && to != nil && to.messages[m] {
		return
	}
	if reason := c.timeline.mayLose(send.span()); !c.excuse(reason, reason != "") {
		c.violate(Lost, "%v to %s was acknowledged at %v as %v, and the feed lacks it", m, send.Stream, send.Answered, send.At)
	}
}

// beginFitsArchive reports whether a BEGIN resumes a cursor that is archived, and otherwise replays all that is.
func (c *checker) beginFitsArchive(p *place, begin Event) bool {
	switch archived := c.fed[p.name].has(p.at); begin.Reason {
	case protocol.BeginReason_RESUMED:
		if archived {
			c.report.Archive.Resumed++
		}
		return true
	case protocol.BeginReason_NEW_EPOCH, protocol.BeginReason_DIVERGED:
		return !archived && (begin.At.Seq == 0 || isGroup(p.name))
	default:
		return true
	}
}
