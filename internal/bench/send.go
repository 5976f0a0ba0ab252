package bench

import (
	"context"
	"time"

	"github.com/gobwas/ws"
)

// Load says how fast a fleet sends, and for how long. The flows take turns.
type Load struct {
	// Rate is messages a second, sent on schedule whatever the server does. If it
	// is 0, a message is due whenever fewer than InFlight are undelivered.
	Rate     float64
	InFlight int
	// Burst is how many messages of one flow are written together. 0 means 1.
	Burst int

	// Sending ends at the first of these limits that is set. A schedule that is
	// running late may overrun Duration by the fleet's Timeout.
	Duration time.Duration
	Messages int
	Stop     <-chan struct{} `json:"-"`
}

// longestSleep bounds the time for which a slow schedule overlooks a reason to stop.
const longestSleep = 50 * time.Millisecond

// Send sends, and waits until everything has been acknowledged, and delivered
// to those who are connected. The senders must be.
func (f *Fleet) Send(ctx context.Context, load Load) (Result, error) {
	load.Burst = max(load.Burst, 1)
	alarm, err := newAlarm()
	if err != nil {
		return Result{}, err
	}
	defer alarm.close()

	return f.phase(ctx, func(ctx context.Context, t *tally) error {
		w := writer{fleet: f, content: make([]byte, f.MessageBytes)}
		start := f.now()
		for sent := 0; load.Messages == 0 || sent < load.Messages; sent += load.Burst {
			flow := f.flows[f.nextFlow%len(f.flows)]
			listening := flow.listening()

			var due time.Duration
			if load.Rate > 0 {
				due = start + time.Duration(float64(sent)/load.Rate*float64(time.Second))
			} else {
				room := int64(max(load.InFlight-load.Burst, 0))
				if err := f.await(ctx, room*(1+listening), f.owed); err != nil {
					return err
				}
				due = f.now()
			}
			if load.Duration > 0 && sent > 0 && (due-start >= load.Duration || f.now()-start >= load.Duration+f.Timeout) {
				return f.sleepUntil(ctx, alarm, start+load.Duration) // so that a rate comes out as it was set
			}
			if err := f.sleepUntil(ctx, alarm, due); err != nil {
				return err
			}
			select {
			case <-load.Stop:
				return nil
			default:
			}

			f.nextFlow++
			f.owedAcks.Add(int64(load.Burst))
			f.owedDeliveries.Add(int64(load.Burst) * listening)
			t.sent.Add(int64(load.Burst))
			t.lag.add(f.now() - due)
			w.write(flow, load.Burst, due)
		}
		return nil
	})
}

func (f *Fleet) sleepUntil(ctx context.Context, alarm *alarm, due time.Duration) error {
	for ctx.Err() == nil {
		f.beat()
		wait := due - f.now()
		if wait <= 0 {
			return nil
		}
		if err := alarm.sleep(min(wait, longestSleep)); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// listening counts the receivers that are connected.
func (f *flow) listening() (n int64) {
	for _, c := range f.receivers {
		if c.link != nil {
			n++
		}
	}
	return n
}

// A writer holds the buffers that sending reuses.
type writer struct {
	fleet                    *Fleet
	content, payload, frames []byte
}

func (w *writer) write(flow *flow, count int, due time.Duration) {
	message := flow.envelope
	message.Content = w.content
	w.frames = w.frames[:0]
	for range count {
		stamp{flow: flow.id, number: flow.sent.Add(1) - 1, due: due}.put(w.content)
		w.payload = w.fleet.Dialect.AppendSend(w.payload[:0], message)
		w.frames = appendFrame(w.frames, ws.OpBinary, w.payload)
	}
	flow.sender.link.asked.Add(int64(count))
	flow.sender.link.write(w.frames)
}
