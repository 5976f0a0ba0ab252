package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/holdfast-im/holdfast/internal/load"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

// queuedSends is how many messages may wait behind one that the SDK is still sending.
const queuedSends = 64

// resendPause is how long a user waits before repeating a send that has failed.
const resendPause = 500 * time.Millisecond

// An sdkClient is the Go SDK as a [load.Client]. It reconnects, resumes and resends by itself. It connects only once.
type sdkClient struct {
	chat      *Chat
	user      *load.User
	sdk       *holdfast.Client
	queue     chan *holdfast.Message
	downSince time.Time // zero while it is connected
}

func newSDKClient(chat *Chat, user *load.User) *sdkClient {
	c := &sdkClient{chat: chat, user: user, queue: make(chan *holdfast.Message, queuedSends)}
	config := chat.sdkConfig(user)
	config.OnUpdate = c.onUpdate
	config.OnState = func(e holdfast.StateEvent) { chat.record(func(r *Report) { c.onState(r, e) }) }
	c.sdk = holdfast.New(config)
	return c
}

func (c *sdkClient) Connect(ctx context.Context) error {
	go c.sendQueued()
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	return c.sdk.Connect(ctx)
}

func (c *sdkClient) Busy(load.Message) bool { return len(c.queue) == cap(c.queue) }

func (c *sdkClient) Send(messages []load.Message) {
	for _, m := range messages {
		c.queue <- &holdfast.Message{To: holdfast.User(m.Receiver), Content: string(m.Content), ID: rand.Text()}
	}
}

func (c *sdkClient) Close() {
	close(c.queue)
	c.sdk.Close()
}

func (c *sdkClient) sendQueued() {
	for m := range c.queue {
		_, err := c.sdk.Send(context.Background(), *m) // Close ends it.
		for c.chat.sendAgain && err != nil && !errors.Is(err, holdfast.ErrClosed) {
			c.chat.record(func(r *Report) {
				r.SentAgain++
				r.example("send by %s: %v", c.user.ID, err)
			})
			time.Sleep(resendPause)
			_, err = c.sdk.Send(context.Background(), *m)
		}
		c.chat.record(func(r *Report) {
			if err == nil {
				r.Acknowledged++
			} else {
				r.FailedSends++
				r.example("send by %s: %v", c.user.ID, err)
			}
		})
		c.user.Acknowledge()
	}
}

func (c *sdkClient) onUpdate(_ context.Context, u holdfast.Update) error {
	if u.Message != nil {
		c.user.Receive(u.Message.From, []byte(u.Message.Content))
	} else if u.Begin != nil && u.Begin.Lost() {
		c.chat.discontinuity(c.user, u.Begin.Reason)
	}
	return nil
}

func (c *sdkClient) onState(r *Report, e holdfast.StateEvent) {
	switch {
	case e.State == holdfast.Connected && !c.downSince.IsZero():
		r.reconnectTimes.Add(time.Since(c.downSince))
		r.Reconnects, r.Stranded, c.downSince = r.Reconnects+1, r.Stranded-1, time.Time{}
	case e.CloseCode != 0:
		if r.Closes[e.CloseCode]++; r.Closes[e.CloseCode] == 1 {
			r.example("%s was closed: %v", c.user.ID, e.Err)
		}
		if c.downSince.IsZero() {
			r.Stranded, c.downSince = r.Stranded+1, time.Now()
		}
	case e.State == holdfast.Disconnected:
		r.FailedDials++
		r.example("%s could not connect: %v", c.user.ID, e.Err)
	}
}
