package conversation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

const (
	// owedInterval is how often a StateServer looks for amendments that were cut short.
	owedInterval = 5 * time.Second
	// maxSentTo is how many streams may wait for [Store.FoldSent]. Further ones are left to their next reader.
	maxSentTo = 100_000
)

// Run does the work that no call waits for, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	every := func(interval time.Duration, do func()) {
		for tick := time.Tick(interval); ; {
			select {
			case <-tick:
				do()
			case <-ctx.Done():
				return
			}
		}
	}
	tasks.Go(func() { every(owedInterval, func() { _ = s.FinishOwed(ctx) }) }) // redisx logs a failure.
	tasks.Go(func() { every(min(time.Hour, s.streams.HistoryTTL/4), func() { s.FoldSent(ctx) }) })
	tasks.Wait()
}

// streamSet is a bounded set of streams. The zero value is empty.
type streamSet struct {
	mu    sync.Mutex
	names map[string]bool
}

func (set *streamSet) add(name string) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.names == nil {
		set.names = map[string]bool{}
	}
	if len(set.names) < maxSentTo {
		set.names[name] = true
	}
}

func (set *streamSet) take() []string {
	set.mu.Lock()
	names := set.names
	set.names = nil
	set.mu.Unlock()
	return slices.Collect(maps.Keys(names))
}

// NoteSent has a sender's own message folded before it expires, even if nobody asks. It moves their mark, so messages that the
// checkpoint has already counted would otherwise stay unread. An archived stream needs none of this.
func (s *Store) NoteSent(a stream.Appended) {
	if a.HasCheckpoint && !s.streams.Archived(a.Cursor.GetStream()) {
		s.sentTo.add(a.Cursor.GetStream())
	}
}

// FoldSent folds the streams that [Store.NoteSent] has been given. Call it once more before the process ends.
func (s *Store) FoldSent(ctx context.Context) {
	names := s.sentTo.take()
	_ = each(names, func(i int) error {
		err := ctx.Err()
		if err == nil {
			_, err = s.current(ctx, query{stream: names[i]})
		}
		if errors.Is(err, redisx.ErrUnavailable) || ctx.Err() != nil {
			s.sentTo.add(names[i])
		}
		return nil
	})
}
