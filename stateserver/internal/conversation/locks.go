package conversation

import (
	"context"
	"sync"

	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

// locks lets the calls of one StateServer take turns at a stream. Compare-and-set keeps them correct without it, but most
// of a burst would lose and do its work again. The zero value is ready for use.
type locks struct {
	mu    sync.Mutex
	turns map[string]chan struct{} // closed when the holder has finished
}

// try takes a lock if it is free. Otherwise it returns a channel that is closed when that is worth another try.
func (l *locks) try(name string) (unlock func(), held <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if turn := l.turns[name]; turn != nil {
		return nil, turn
	}
	if l.turns == nil {
		l.turns = map[string]chan struct{}{}
	}
	turn := make(chan struct{})
	l.turns[name] = turn
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.turns, name)
		close(turn)
	}, nil
}

// lock waits for a lock, for at most lockTimeout. A caller holds only one at a time.
func (l *locks) lock(ctx context.Context, name string) (unlock func(), err error) {
	unlock, held := l.try(name)
	if unlock != nil {
		return unlock, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	for unlock == nil {
		select {
		case <-held:
			unlock, held = l.try(name)
		case <-ctx.Done():
			return nil, redisx.UnavailableError("too many changes of the conversation are waiting")
		}
	}
	return unlock, nil
}
