package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
	"github.com/holdfast-im/holdfast/internal/mesh"
)

const (
	// silenceLimit is how long a StateServer may say nothing before it counts as frozen.
	silenceLimit = 4 * state.PulseInterval
	// answerLimit is how long a live StateServer may leave a call unanswered.
	answerLimit = time.Minute

	// startWindow is how long a StateServer has to start a call. After a crash a retry waits until it is over,
	// so that both attempts cannot start. If a call in a batch has been failing, the window grows by the time
	// for which it has, up to silenceLimit, in case it failed by being late.
	startWindow = time.Second
	// startMargin covers the commands of a request that start after the first.
	startMargin = 100 * time.Millisecond
)

var errSilent = errors.New("the StateServer has gone silent")

// link is one stream to one StateServer.
type link struct {
	pool           *Pool
	stream         state.StateServer_ExchangeClient
	server         string // its ID
	wrapsHeartbeat bool
	queued         chan struct{} // wakes the sender
	leaving        chan struct{} // closed once the link is out of the pool

	mu       sync.Mutex
	queue    queue
	inFlight map[uint64]*Call
	clock    serverClock
}

// connect runs one link to its end, which is nil if the StateServer announced its shutdown. Each link has its own TCP
// connection, as addr may be a load balancer.
func (p *Pool) connect(ctx context.Context, addr string) error {
	conn, err := mesh.Dial(addr, p.config.Keys)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silenceLimit, func() { cancel(errSilent) })
	defer watchdog.Stop()

	l, err := p.hello(ctx, state.NewStateServerClient(conn))
	if err != nil {
		return cause(ctx, err)
	}
	p.add(l)
	var sender sync.WaitGroup
	sender.Go(func() { l.send(ctx) })
	err = cause(ctx, l.receive(watchdog))

	p.remove(l)
	cancel(nil)
	sender.Wait()
	for _, c := range l.takeQueue() {
		p.retry(c, l, "the StateServer went away")
	}
	for _, c := range l.inFlight {
		var wait time.Duration
		if c.Request.GetReceive() != nil { // The order of other calls does not matter.
			wait = time.Until(c.mayStartUntil)
		}
		time.AfterFunc(wait, func() { p.retry(c, l, "the StateServer went away before it answered") })
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		p.config.Log.Warn("lost a StateServer", "address", addr, "error", err)
		p.config.Broken()
	}
	return err
}

func cause(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (p *Pool) hello(ctx context.Context, client state.StateServerClient) (*link, error) {
	stream, err := client.Exchange(ctx)
	if err != nil {
		return nil, err
	}
	_ = stream.Send(&state.CallBatch{Hello: p.config.Hello}) // Recv has the cause of a failure.
	first, err := stream.Recv()
	if err != nil {
		return nil, fmt.Errorf("greet: %w", err)
	}
	if first.GetLeaving() {
		return nil, errors.New("the StateServer is stopping")
	}
	l := &link{
		pool: p, stream: stream, server: first.GetServerId(), wrapsHeartbeat: first.GetWrapsHeartbeat(),
		queued: make(chan struct{}, 1), leaving: make(chan struct{}), inFlight: map[uint64]*Call{},
	}
	return l, l.takeIn(first)
}

func (l *link) load() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queue.len() + len(l.inFlight)
}

func (l *link) enqueue(calls []*Call) {
	l.mu.Lock()
	l.queue.add(calls)
	l.mu.Unlock()
	clock.Wake(l.queued)
}

// send writes batches until the link ends. If a write fails, so does receive.
func (l *link) send(ctx context.Context) {
	pulse := time.NewTicker(state.PulseInterval / 2)
	defer pulse.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-pulse.C:
			if batch := l.pulse(); batch != nil && l.stream.Send(batch) != nil {
				return
			}
			continue
		case <-l.leaving:
			l.pool.dispatch(l.takeQueue()...)
			_ = l.stream.CloseSend()
			return
		case <-l.queued:
		}
		for batch := l.nextBatch(); batch != nil; batch = l.nextBatch() {
			if l.stream.Send(batch) != nil {
				return
			}
		}
	}
}

// pulse returns an empty batch if calls are in flight, which tells the StateServer that we still wait for them.
func (l *link) pulse() *state.CallBatch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if startBy := l.clock.earliestAt(time.Now().Add(startWindow)); startBy != 0 && len(l.inFlight) > 0 {
		return &state.CallBatch{StartBy: startBy}
	}
	return nil
}

func (l *link) takeQueue() []*Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queue.takeAll()
}

// nextBatch moves calls from the queue into flight. It returns nil if none may go.
func (l *link) nextBatch() *state.CallBatch {
	l.mu.Lock()
	defer l.mu.Unlock()
	calls := l.queue.takeBatch(func(c *Call) { l.pool.retry(c, l, "the call was abandoned") })
	if len(calls) == 0 {
		return nil
	}
	now, window := time.Now(), startWindow
	for _, c := range calls {
		if !c.failedAt.IsZero() {
			window = min(max(window, startWindow+now.Sub(c.failedAt)), silenceLimit)
		}
	}
	batch := &state.CallBatch{StartBy: l.clock.earliestAt(now.Add(window)), Calls: make([]*state.Call, 0, len(calls))}
	for _, c := range calls {
		c.sentAt, c.mayStartUntil, l.inFlight[c.Request.GetId()] = now, now, c
		if batch.GetStartBy() != 0 {
			c.mayStartUntil = now.Add(window + startMargin)
		}
		batch.Calls = append(batch.Calls, c.Request)
	}
	return batch
}

// receive completes calls until the stream ends.
func (l *link) receive(watchdog *time.Timer) error {
	leaving, checkedAt := false, time.Now()
	for {
		watchdog.Reset(silenceLimit)
		batch, err := l.stream.Recv()
		if errors.Is(err, io.EOF) && leaving {
			return nil
		}
		if err != nil {
			return err
		}
		if batch.GetLeaving() && !leaving {
			leaving = true
			l.pool.remove(l)
			close(l.leaving)
		}
		if err := l.takeIn(batch); err != nil {
			return err
		}
		if time.Since(checkedAt) > answerLimit/4 {
			checkedAt = time.Now()
			l.retryUnanswered()
		}
	}
}

// takeIn delivers a batch's answers and pushes together, so that a client's reply and its own copy share a write.
func (l *link) takeIn(batch *state.AnswerBatch) error {
	if confidence := batch.GetConfidence(); confidence != state.Confidence_CONFIDENCE_SURE {
		l.pool.config.Doubt(confidence == state.Confidence_CONFIDENCE_UNSPECIFIED)
	}
	var pushes *state.PushBatch
	if len(batch.GetPushes()) > 0 {
		pushes = new(state.PushBatch)
		if err := pushes.UnmarshalVT(batch.GetPushes()); err != nil {
			return fmt.Errorf("read pushes: %w", err)
		}
	}
	shareTails(batch.GetAnswers())

	ended := make([]*Call, 0, len(batch.GetAnswers()))
	l.mu.Lock()
	l.clock.observe(batch.GetClock(), time.Now())
	for _, answer := range batch.GetAnswers() {
		c := l.removeInFlight(answer.GetId())
		if c == nil {
			continue
		}
		switch response := answer.GetResponse().(type) {
		case nil:
			l.pool.retry(c, l, "the StateServer does not know this call")
		case *state.Answer_Unavailable:
			l.pool.retry(c, l, response.Unavailable)
		default:
			ended = c.end(ended, answer)
		}
	}
	l.mu.Unlock()
	if len(ended) > 0 || pushes != nil {
		l.pool.config.Deliver(ended, pushes)
	}
	return nil
}

// shareTails fills in the tails that were sent only once, so that those answers share one copy.
func shareTails(answers []*state.Answer) {
	tails := map[uint64][]byte{}
	for _, a := range answers {
		if len(a.GetTail()) > 0 {
			tails[a.GetId()] = a.GetTail()
		} else if other := a.GetSameTailAs(); other != 0 {
			a.Tail = tails[other]
		}
	}
}

// removeInFlight removes the call with an ID from those in flight, and returns it or nil. The caller has the lock.
func (l *link) removeInFlight(id uint64) *Call {
	c := l.inFlight[id]
	delete(l.inFlight, id)
	if c != nil && l.queue.done(c) {
		clock.Wake(l.queued)
	}
	return c
}

// retryUnanswered repeats the calls that the StateServer seems to have forgotten.
func (l *link) retryUnanswered() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, c := range l.inFlight {
		if time.Since(c.sentAt) > answerLimit {
			l.pool.retry(l.removeInFlight(id), l, "the StateServer did not answer")
		}
	}
}
