package chaos

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// calmAfter is how long after the last repair a command that a fault held up may still run.
const calmAfter = 700 * time.Millisecond

// An archiveRecord collects what the checker needs of a run with an archive. Any goroutine may call its methods.
type archiveRecord struct {
	top *topology

	mu sync.Mutex
	check.Archive
	broken   int           // faults that have not been repaired
	repaired time.Duration // when the last one was
}

func (r *archiveRecord) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// broke records that a part is broken from now until the function that it returns is called. What cannot hold up the
// archive is part 0, and the checker is not told of it.
func (r *archiveRecord) broke(part check.Part) (repaired func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := len(r.Faults)
	if r.broken++; part != 0 {
		r.Faults = append(r.Faults, check.Fault{Part: part, Span: check.Span{From: r.top.now()}})
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.broken, r.repaired = r.broken-1, r.top.now(); part != 0 {
			r.Faults[i].To = r.repaired
		}
	}
}

// noted returns faults that record their times.
func (r *archiveRecord) noted(part check.Part, faults ...fault) (noted []fault) {
	for _, f := range faults {
		noted = append(noted, fault{f.name, func(hold time.Duration) func() {
			repaired, repair := r.broke(part), f.inject(hold)
			return func() {
				repair()
				repaired()
			}
		}})
	}
	return noted
}

// awaitCalm waits for a moment at which no fault is holding a command back, or until ctx ends.
func (r *archiveRecord) awaitCalm(ctx context.Context) {
	for calm := false; !calm && testenv.Sleep(ctx, tick/4); {
		r.locked(func() { calm = r.broken == 0 && r.top.now() >= r.repaired+calmAfter })
	}
}

// settled returns the time from which the faults so far excuse nothing.
func (r *archiveRecord) settled() (at time.Duration) {
	r.locked(func() { at = r.Settled() })
	return at
}

// noteFailure records an error as garbage, unless a fault can cause it.
func (r *archiveRecord) noteFailure(what string, err error) {
	switch s, isAnswer := status.FromError(err); {
	case !isAnswer, s.Code() == codes.Unavailable, s.Code() == codes.DeadlineExceeded, s.Code() == codes.Canceled:
	default:
		r.noteGarbage("%s failed: %v", what, err)
	}
}

func (r *archiveRecord) noteGarbage(format string, args ...any) {
	r.locked(func() {
		r.Garbage = append(r.Garbage, fmt.Sprint("at ", r.top.now(), " ", fmt.Sprintf(format, args...)))
	})
}
