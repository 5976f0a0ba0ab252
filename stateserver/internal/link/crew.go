package link

import (
	"sync"
	"time"
)

// crewIdle is about how long a goroutine waits for another job before it ends.
const crewIdle = 2 * time.Second

// crew runs each job at once, on a goroutine that has run one before if it can.
// A new goroutine has to grow its stack several times on its way to the store,
// which costs more than the rest of a send.
type crew struct {
	mu      sync.Mutex
	idle    []chan func() // the longest idle first
	unused  int           // how many of them have had no job since the last trim
	trim    *time.Timer
	closed  bool
	running sync.WaitGroup
}

func (c *crew) run(job func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := len(c.idle) - 1; last >= 0 {
		c.idle[last] <- job
		c.idle, c.unused = c.idle[:last], min(c.unused, last)
		return
	}
	c.running.Go(func() {
		for jobs := make(chan func(), 1); job != nil; job = <-jobs {
			job()
			c.rest(jobs)
		}
	})
}

func (c *crew) rest(jobs chan func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		close(jobs)
		return
	}
	if c.idle = append(c.idle, jobs); c.trim == nil {
		c.trim = time.AfterFunc(crewIdle, c.dismissUnused)
	}
}

func (c *crew) dismissUnused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dismiss(c.unused)
	if len(c.idle) > 0 {
		c.trim.Reset(crewIdle)
	} else {
		c.trim = nil
	}
}

func (c *crew) dismiss(n int) {
	for _, jobs := range c.idle[:n] {
		close(jobs)
	}
	c.idle = append([]chan func(){}, c.idle[n:]...)
	c.unused = len(c.idle)
}

// wait returns once every job is done. No further one may be run.
func (c *crew) wait() {
	c.mu.Lock()
	c.closed = true
	c.dismiss(len(c.idle))
	c.mu.Unlock()
	c.running.Wait()
}
