package link

import (
	"sync"
	"time"
)

// workerIdleTimeout is about how long a goroutine waits for another job before it ends.
const workerIdleTimeout = 2 * time.Second

// workerPool runs each job at once, on an idle goroutine if it has one. It reuses goroutines because a new one has to
// grow its stack several times on its way to Redis, which costs more than the rest of a send.
type workerPool struct {
	mu      sync.Mutex
	idle    []chan func() // the longest idle first
	unused  int           // how many of them have had no job since the last trim
	trim    *time.Timer
	closed  bool
	running sync.WaitGroup
}

func (p *workerPool) run(job func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		p.idle[last] <- job
		p.idle, p.unused = p.idle[:last], min(p.unused, last)
		return
	}
	p.running.Go(func() {
		for jobs := make(chan func(), 1); job != nil; job = <-jobs {
			job()
			p.park(jobs)
		}
	})
}

func (p *workerPool) park(jobs chan func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		close(jobs)
		return
	}
	if p.idle = append(p.idle, jobs); p.trim == nil {
		p.trim = time.AfterFunc(workerIdleTimeout, p.stopUnused)
	}
}

func (p *workerPool) stopUnused() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopIdle(p.unused)
	if len(p.idle) > 0 {
		p.trim.Reset(workerIdleTimeout)
	} else {
		p.trim = nil
	}
}

func (p *workerPool) stopIdle(n int) {
	for _, jobs := range p.idle[:n] {
		close(jobs)
	}
	p.idle = append([]chan func(){}, p.idle[n:]...)
	p.unused = len(p.idle)
}

// wait returns once every job is done. No further one may be run.
func (p *workerPool) wait() {
	p.mu.Lock()
	p.closed = true
	p.stopIdle(len(p.idle))
	p.mu.Unlock()
	p.running.Wait()
}
