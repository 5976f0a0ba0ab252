package delivery

import (
	"cmp"
	"slices"
	"time"
)

// Each stream keeps early pushes up to these bounds. A subscriber that needs one that was dropped fetches it.
const (
	earlyEntries = 256
	earlyBytes   = 256 << 10
	earlyAge     = time.Second
)

// earlyPushes is the pushes of one stream that came before some subscriber had the entry ahead of them.
type earlyPushes struct {
	pushes  []pushed // by seq
	bytes   int
	addedAt time.Duration
}

// search returns the index of the first push at or after seq.
func (e *earlyPushes) search(seq uint64) int {
	i, _ := slices.BinarySearchFunc(e.pushes, seq, func(p pushed, seq uint64) int { return cmp.Compare(p.entry.GetSeq(), seq) })
	return i
}

func (ss *Streams) keepEarly(st *stream, p pushed) {
	if st.early == nil {
		st.early = new(earlyPushes)
		ss.withEarly = append(ss.withEarly, st)
	}
	e := st.early
	e.pushes = slices.Insert(e.pushes, e.search(p.entry.GetSeq()), p)
	e.bytes += len(p.entry.GetPayload())
	e.addedAt = ss.clock.Now
	for len(e.pushes) > earlyEntries || e.bytes > earlyBytes {
		e.bytes -= len(e.pushes[0].entry.GetPayload())
		e.pushes = slices.Delete(e.pushes, 0, 1)
	}
}

// ExpireEarly drops the early pushes of streams that have had none for a while.
func (ss *Streams) ExpireEarly() {
	ss.withEarly = slices.DeleteFunc(ss.withEarly, func(st *stream) bool {
		if ss.clock.Now-st.early.addedAt > earlyAge {
			st.early = nil
		}
		return st.early == nil
	})
}

// takeEarly writes the early pushes that are now next for the subscription.
func (s *subscription) takeEarly() {
	if e := s.stream.early; e != nil {
		for i := e.search(s.Position().Seq + 1); i < len(e.pushes) && s.take(e.pushes[i]); {
			i = e.search(s.Position().Seq + 1)
		}
	}
}
