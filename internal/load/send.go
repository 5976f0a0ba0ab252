package load

import (
	"context"
	"sync"
	"time"
)

// A Plan says how fast a generator sends, and for how long.
type Plan struct {
	// Rate is messages a second, sent on schedule whatever the server does. If it is 0, a message is due whenever
	// fewer than InFlight are undelivered.
	Rate     float64
	InFlight int
	// Burst is how many messages of one flow are written together. 0 means 1.
	Burst int
	// Pick returns the flow that has the nth turn. Nil gives each flow a turn in order.
	Pick func(n int) *Flow `json:"-"`

	// Sending ends at the first of these limits that is set. A schedule that is running late may overrun Duration by
	// the generator's Timeout.
	Duration time.Duration
	Messages int
}

// longestSleep bounds the time for which a slow schedule overlooks a reason to stop.
const longestSleep = 50 * time.Millisecond

// Send sends, and waits until everything has been acknowledged, and delivered to the users who are connected. The
// senders must be.
func (g *Generator) Send(ctx context.Context, plan Plan) (Result, error) {
	return g.send(ctx, plan, nil)
}

// Start runs Send in the background. stop ends the sending and returns what Send does, as often as it is called.
func (g *Generator) Start(ctx context.Context, plan Plan) (stop func() (Result, error)) {
	stopped := make(chan struct{})
	outcome := sync.OnceValues(func() (Result, error) { return g.send(ctx, plan, stopped) })
	go func() { _, _ = outcome() }()
	return sync.OnceValues(func() (Result, error) {
		close(stopped)
		return outcome()
	})
}

func (g *Generator) send(ctx context.Context, plan Plan, stopped <-chan struct{}) (Result, error) {
	plan.Burst = max(plan.Burst, 1)
	if plan.Pick == nil {
		plan.Pick = func(n int) *Flow { return g.Flows[n%len(g.Flows)] }
	}
	timer, err := newPreciseTimer()
	if err != nil {
		return Result{}, err
	}
	defer timer.close()

	return g.phase(ctx, func(ctx context.Context, c *counters) error {
		burst, contents := make([]Message, plan.Burst), make([]byte, plan.Burst*g.MessageBytes)
		start := g.now()
		for sent := 0; plan.Messages == 0 || sent < plan.Messages; sent += plan.Burst {
			flow := plan.Pick(g.turn)
			receivers := flow.connected()

			var due time.Duration
			if plan.Rate > 0 {
				due = start + time.Duration(float64(sent)/plan.Rate*float64(time.Second))
			} else {
				room := int64(max(plan.InFlight-plan.Burst, 0))
				if err := g.await(ctx, room*(1+receivers), g.pending); err != nil {
					return err
				}
				due = g.now()
			}
			if plan.Duration > 0 && sent > 0 && (due-start >= plan.Duration || g.now()-start >= plan.Duration+g.Timeout) {
				return g.sleepUntil(ctx, timer, start+plan.Duration) // so that a rate comes out as it was set
			}
			if err := g.sleepUntil(ctx, timer, due); err != nil {
				return err
			}
			select {
			case <-stopped:
				return nil
			default:
			}
			if g.turn++; flow.from.Client.Busy(flow.Message) {
				continue
			}

			flow.from.unanswered.Add(int64(plan.Burst))
			g.pendingAcks.Add(int64(plan.Burst))
			g.pendingDeliveries.Add(int64(plan.Burst) * receivers)
			c.sent.Add(int64(plan.Burst))
			c.lag.Add(g.now() - due)
			for i := range burst {
				burst[i] = flow.Message
				burst[i].Content = contents[i*g.MessageBytes:][:g.MessageBytes]
				stamp{flow: flow.id, number: flow.sent.Add(1) - 1, due: due}.put(burst[i].Content)
			}
			flow.from.Client.Send(burst)
		}
		return nil
	})
}

func (g *Generator) sleepUntil(ctx context.Context, timer *preciseTimer, due time.Duration) error {
	for ctx.Err() == nil {
		g.sendHeartbeats()
		wait := due - g.now()
		if wait <= 0 {
			return nil
		}
		if err := timer.sleep(min(wait, longestSleep)); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
