package holdfast

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/sdk/go/internal/gate"
	"github.com/holdfast-im/holdfast/sdk/go/internal/live"
)

const (
	// maxViews bounds the lists and timelines that one client has open.
	maxViews = 256
	// defaultPageSize is that of a list or timeline whose options name none.
	defaultPageSize = 50
)

// ErrViewClosed is the error of a load on a [List] or [Timeline] that has been closed.
var ErrViewClosed = errors.New("list or timeline is closed")

// machine is what the state machines of a list and a timeline have in common.
type machine interface {
	Loaded() bool
	Apply(live.Input) (changed bool)
	Failed()
}

// viewRequest is a command that a machine asks for.
type viewRequest struct {
	kind           protocol.CommandType
	command, reply proto.Message
	apply          func() // gives the machine the reply
}

// view runs the machine of a list or a timeline: it sends the machine's requests, and tells the application of changes.
//
// Replies are applied by a goroutine of the view's own and not by the dispatcher, so a callback may wait for a load.
type view struct {
	c        *Client
	machine  machine
	request  func() *viewRequest // returns nil if the machine needs nothing
	onChange func()
	onError  func(error)
	ctx      context.Context // ends when the view is closed or the client stops
	cancel   context.CancelFunc

	// Guarded by Client.mu, as is the machine.
	reading  bool          // the goroutine is running
	progress chan struct{} // closed and replaced whenever a request ends
	failures int           // how many requests have failed
	lastErr  error         // the error of the latest of them

	queued        bool // the dispatcher has a task to report the two below
	changed       bool
	unreportedErr error
}

// open starts a view whose machine, request and callbacks are set, and waits for its first load.
func (v *view) open(ctx context.Context, c *Client) error {
	v.c, v.progress = c, make(chan struct{})
	c.mu.Lock()
	if len(c.views) >= maxViews {
		c.mu.Unlock()
		return &Error{Code: ResourceExhausted, Message: fmt.Sprintf("%d lists and timelines are open", maxViews)}
	}
	v.ctx, v.cancel = context.WithCancel(c.ctx)
	c.views[v] = true
	c.mu.Unlock()

	err := v.load(ctx, func() {}, func() bool { return !v.machine.Loaded() })
	if err != nil {
		v.close()
	}
	return err
}

func (v *view) close() {
	v.c.mu.Lock()
	defer v.c.mu.Unlock()
	v.cancel()
	delete(v.c.views, v)
	if v.queued {
		v.c.queue.remove(func(it item) bool { return it.view == v })
	}
}

// load calls want unless the same load is under way, and waits until it no longer is or a request fails. Both functions
// run with the lock.
func (v *view) load(ctx context.Context, want func(), loading func() bool) error {
	c := v.c
	defer c.trackCaller()()
	c.mu.Lock()
	if !loading() {
		want()
	}
	v.startReadingLocked()
	for failures := v.failures; ; c.mu.Lock() {
		done, failed, err, progress := !loading(), v.failures > failures, v.lastErr, v.progress
		c.mu.Unlock()
		switch {
		case done:
			return nil
		case failed:
			return err
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return c.waitError(ctx)
		case <-v.ctx.Done():
			if err := c.Err(); err != nil {
				return err
			}
			return ErrViewClosed
		}
	}
}

// startReadingLocked starts the goroutine if the machine has a request, unless it is running.
func (v *view) startReadingLocked() {
	if v.reading || v.ctx.Err() != nil {
		return
	}
	if request := v.request(); request != nil {
		v.reading = true
		go v.read(request)
	}
}

// read runs the machine's requests until it has none, with backoff after each that fails.
func (v *view) read(request *viewRequest) {
	c := v.c
	for failures := 0; request != nil; {
		err := c.featureCommand(v.ctx, request.kind, request.command, request.reply)
		if v.ctx.Err() != nil {
			return
		}
		c.mu.Lock()
		if err == nil {
			failures = 0
			request.apply()
			v.notifyLocked(nil)
		} else {
			v.machine.Failed()
			v.failures, v.lastErr = v.failures+1, err
			v.notifyLocked(err)
			v.wakeLocked()
			loaded := v.machine.Loaded()
			c.mu.Unlock()
			if !loaded || c.sleep(v.ctx, c.cfg.backoff(failures)) != nil { // A failed first load fails the opening.
				return
			}
			failures++
			c.mu.Lock()
		}
		request = v.request()
		v.reading = request != nil
		v.wakeLocked()
		c.mu.Unlock()
	}
}

// wakeLocked has the waiting loads look at the machine again.
func (v *view) wakeLocked() {
	close(v.progress)
	v.progress = make(chan struct{})
}

// notifyLocked has the dispatcher report a change, or an error if there is one. At most one task is queued, so an
// application that falls behind hears of several changes once.
func (v *view) notifyLocked(err error) {
	switch {
	case !v.machine.Loaded():
		return
	case err != nil:
		v.unreportedErr = err
	default:
		v.changed = true
	}
	if !v.queued {
		v.queued = true
		v.c.pushLocked(item{view: v, task: v.report})
	}
}

func (v *view) report() {
	v.c.mu.Lock()
	changed, err := v.changed, v.unreportedErr
	v.queued, v.changed, v.unreportedErr = false, false, nil
	v.c.mu.Unlock()
	if err != nil && v.onError != nil && v.ctx.Err() == nil {
		v.onError(err)
	}
	if changed && v.onChange != nil && v.ctx.Err() == nil {
		v.onChange()
	}
}

// viewInput returns what a frame that is about to be committed means to the views, if they have any use for it. A view
// that opens during the commit has none, as its first load already has the entry.
func (c *Client) viewInput(frame *protocol.Command, u Update) (_ live.Input, wanted bool) {
	c.mu.Lock()
	open := len(c.views) > 0
	c.mu.Unlock()
	switch {
	case !open || strings.HasPrefix(string(u.Cursor.Stream), string(Topic(""))):
		return live.Input{}, false
	case u.Begin != nil:
		return live.Begin(frame.GetCursor(), protocol.BeginReason(u.Begin.Reason)), true
	default:
		return live.Deliver(frame), true
	}
}

func (c *Client) feedViewsLocked(in live.Input) {
	for v := range c.views {
		if v.machine.Apply(in) {
			v.notifyLocked(nil)
		}
		v.startReadingLocked()
	}
}

// adoptCursorsLocked calls adopt, which gives the gate the Store's cursors, and tells the views of each stream that
// this has moved. A commit that was in doubt had then succeeded, and they never got its entry.
func (c *Client) adoptCursorsLocked(adopt func()) {
	before := make(map[string]gate.Cursor)
	for _, cursor := range c.gate.Cursors() {
		before[cursor.Stream] = cursor
	}
	adopt()
	for _, cursor := range c.gate.Cursors() {
		if before[cursor.Stream] != cursor {
			c.feedViewsLocked(live.Begin(cursorToWire(cursor), protocol.BeginReason_TRIMMED))
		}
	}
	c.unlistSentLocked(Cursor{})
}

// pageSize checks the PageSize of a view's options, and applies the default.
func pageSize(size, limit int) (int, error) {
	switch {
	case size < 0 || size > limit:
		return 0, invalid("the PageSize must be from 0 to %d", limit)
	case size == 0:
		return defaultPageSize, nil
	default:
		return size, nil
	}
}
