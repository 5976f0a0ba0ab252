package command

import (
	"time"

	"golang.org/x/time/rate"
)

// Logins makes queues with a LOGIN take turns, so that clients that all reconnect at once cannot overload the
// StateServers. A queue waits in it at most once, which bounds its length.
type Logins struct {
	Limiter *rate.Limiter // shared by all loops

	waiting []login // oldest first
}

type login struct {
	queue *Queue
	send  func()
}

// Add has send called when it is the queue's turn, unless the queue has been cleared by then.
func (l *Logins) Add(q *Queue, now time.Duration, send func()) {
	q.throttled, q.waitingSince = true, now
	l.waiting = append(l.waiting, login{q, send})
}

// Admit gives their turn to as many queues as the rate allows.
func (l *Logins) Admit(now time.Time) {
	for ; len(l.waiting) > 0; l.waiting = l.waiting[1:] {
		next := l.waiting[0]
		if !next.queue.Empty() {
			if !l.Limiter.AllowN(now, 1) {
				return
			}
			next.send()
		}
		next.queue.throttled = false
	}
	l.waiting = nil
}
