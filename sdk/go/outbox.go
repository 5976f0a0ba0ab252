package holdfast

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

const (
	// An outbox holds at most so many messages that are sending or have failed, and so many bytes of them.
	maxUnsent      = 1000
	maxUnsentBytes = 16 << 20
	// maxSentListed bounds the sent messages that wait for their own copy. At the bound the oldest is unlisted.
	maxSentListed = 100
	// maxUnreported bounds the results that wait for OnResult. At the bound the outbox sends no more until there is room.
	maxUnreported = 256
)

// ErrOutboxClosed is the error of a call on an [Outbox] that has been closed.
var ErrOutboxClosed = errors.New("outbox is closed")

// OutboxStore keeps an outbox's messages as opaque bytes. [OutboxDir] is one; an application can also use its own
// database. A store belongs to one user, and to one open Outbox of one process at a time.
//
// An Outbox calls these methods one at a time, but possibly during a callback or [Store.Commit]. They must return when
// ctx ends, and must not call the Outbox.
type OutboxStore interface {
	// Load returns every key with its value.
	Load(ctx context.Context) (map[string][]byte, error)
	// Put sets a key's value atomically, and returns once that would survive a crash. A key is a message's ID.
	Put(ctx context.Context, key string, value []byte) error
	// Delete removes a key, if it exists.
	Delete(ctx context.Context, key string) error
}

// OutboxOptions configures an [Outbox]. Every field is optional. The callbacks run like the client's others.
type OutboxOptions struct {
	// OnChange is called after the opening, perhaps before OpenOutbox has returned, and whenever Messages may have
	// changed. If it falls behind, several changes make one call.
	OnChange func(*Outbox)
	// OnResult is called each time that a message has been sent or has failed. Unlike OnChange it misses none while the
	// outbox is open, however briefly the message is listed.
	OnResult func(OutboxMessage)
	// OnError is told when the store could not record a result. Nothing is lost: after a restart the message is settled
	// again. If it falls behind, it gets only the latest error.
	OnError func(error)
}

// Outbox sends messages that it has first saved in an [OutboxStore], so that they are still sent after a restart. It
// never has a message stored twice, however late that is. It is safe for concurrent use, also from callbacks.
type Outbox struct {
	c      *Client
	store  OutboxStore
	opts   OutboxOptions
	ctx    context.Context // ends when the outbox is closed or the client stops
	cancel context.CancelFunc
	// storeBusy is full during a call of the store and the change in memory that goes with it, so that the two agree.
	storeBusy chan struct{}
	results   chan OutboxMessage // for OnResult

	// Guarded by Client.mu.
	unsent        []*outboxEntry  // sending or failed, by position
	sent          []*outboxEntry  // waiting for their own copy
	highest       int64           // the highest position so far
	senders       map[Stream]bool // the conversations that have a goroutine
	queued        bool            // the dispatcher has a task to run the callbacks
	unreportedErr error
}

// OpenOutbox loads the messages in a store, and sends them in the background. It starts the client, but does not wait
// for a connection. A client has at most one open outbox.
//
// If a record cannot be read, the error names its key, and the store is left as it is.
func (c *Client) OpenOutbox(ctx context.Context, store OutboxStore, opts OutboxOptions) (*Outbox, error) {
	if store == nil {
		return nil, invalid("the outbox has no store")
	}
	c.start()
	o := &Outbox{
		c: c, store: store, opts: opts,
		storeBusy: make(chan struct{}, 1), results: make(chan OutboxMessage, maxUnreported), senders: make(map[Stream]bool),
	}
	c.mu.Lock()
	if c.outbox != nil {
		c.mu.Unlock()
		return nil, cmp.Or[error](c.Err(), &Error{Code: FailedPrecondition, Message: "the client already has an open outbox"})
	}
	o.ctx, o.cancel = context.WithCancel(c.ctx)
	c.outbox = o
	c.mu.Unlock()

	if err := o.withStore(ctx, o.load); err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

func (o *Outbox) load(ctx context.Context) error {
	records, err := o.store.Load(ctx)
	if err != nil {
		return fmt.Errorf("load the outbox: %w", err)
	}
	entries, err := decodeOutbox(records)
	if err != nil {
		return err
	}
	o.c.mu.Lock()
	defer o.c.mu.Unlock()
	for _, e := range entries {
		o.appendLocked(e)
	}
	o.notifyLocked()
	return nil
}

// Send saves a message and returns its ID, which it picks if the message has none. It does not wait for the server:
// OnResult and Messages tell what becomes of the message. ctx bounds only the saving.
//
// If the outbox already lists the same message under that ID, nothing changes; another message is refused. The error is
// [ResourceExhausted] if there would be more than 1,000 unsent messages, or 16 MiB of them.
func (o *Outbox) Send(ctx context.Context, m Message) (id string, _ error) {
	if m.Ephemeral {
		return "", invalid("an ephemeral message cannot wait in an outbox")
	}
	if m.ID == "" {
		m.ID = rand.Text()
	}
	data, err := m.encode()
	if err != nil {
		return "", err
	}
	message := new(protocol.MessageCommand) // Decoding gives a copy that shares no memory with m.
	if err := proto.Unmarshal(data, message); err != nil {
		return "", err
	}
	e := newOutboxEntry(&protocol.OutboxRecord{Message: message, CreatedAt: time.Now().UnixMilli()})
	if err := o.withStore(ctx, func(ctx context.Context) error { return o.add(ctx, e) }); err != nil {
		return "", err
	}
	return m.ID, nil
}

func (o *Outbox) add(ctx context.Context, e *outboxEntry) error {
	o.c.mu.Lock()
	listed, fits := o.findLocked(e.id), fitsOutbox(o.unsent, e)
	e.position = o.nextPositionLocked()
	o.c.mu.Unlock()
	switch {
	case listed != nil && !proto.Equal(listed.message, e.message):
		return invalid("the outbox has another message with the ID %q", e.id)
	case listed != nil:
		return nil
	case !fits:
		return &Error{Code: ResourceExhausted, Message: fmt.Sprintf("the outbox holds up to %d unsent messages and %d MiB", maxUnsent, maxUnsentBytes>>20)}
	}
	if err := o.store.Put(ctx, e.id, e.encode()); err != nil {
		// A Put that fails may yet have saved the message, which a restart would send although the caller was told otherwise.
		_ = o.store.Delete(o.ctx, e.id)
		return fmt.Errorf("save the message in the outbox: %w", err)
	}
	o.c.mu.Lock()
	defer o.c.mu.Unlock()
	o.appendLocked(e)
	return nil
}

// Retry sends a failed message again, after the others of its conversation. If its outcome is unknown, it is sent only
// if it cannot be stored twice, and otherwise fails again. The error is [NotFound] if the outbox does not list the ID,
// and [FailedPrecondition] if the message has not failed.
func (o *Outbox) Retry(ctx context.Context, id string) error {
	return o.withStore(ctx, func(ctx context.Context) error {
		e, err := o.findIf(id, (*outboxEntry).failed, "only a failed message can be retried")
		if err != nil {
			return err
		}
		o.c.mu.Lock()
		again := *e
		again.err, again.position = nil, o.nextPositionLocked()
		o.c.mu.Unlock()
		if err := o.store.Put(ctx, id, again.encode()); err != nil {
			return fmt.Errorf("save the retry in the outbox: %w", err)
		}
		o.c.mu.Lock()
		defer o.c.mu.Unlock()
		o.removeLocked(e)
		o.appendLocked(&again)
		return nil
	})
}

// Discard removes a message that has failed or has not been attempted. The error is [FailedPrecondition] for any other,
// and [NotFound] if the outbox does not list the ID.
func (o *Outbox) Discard(ctx context.Context, id string) error {
	return o.withStore(ctx, func(ctx context.Context) error {
		e, err := o.findIf(id, (*outboxEntry).discardable, "the message is on its way or has been sent")
		if err != nil {
			return err
		}
		if err := o.store.Delete(ctx, id); err != nil {
			return fmt.Errorf("delete the message from the outbox: %w", err)
		}
		o.c.mu.Lock()
		defer o.c.mu.Unlock()
		o.removeLocked(e)
		if e.abort != nil {
			e.abort()
		}
		return nil
	})
}

// Messages returns the messages of all conversations as they stand, in the order in which they were added or retried.
// The application may keep and change them.
func (o *Outbox) Messages() []OutboxMessage {
	o.c.mu.Lock()
	defer o.c.mu.Unlock()
	entries := slices.Concat(o.sent, o.unsent)
	slices.SortFunc(entries, byPosition)
	messages := make([]OutboxMessage, len(entries))
	for i, e := range entries {
		messages[i] = e.snapshot()
	}
	return messages
}

// Close stops sending and the callbacks, and leaves the unsent messages in the store. It cancels a call of the store
// that is under way and waits for it, so the store is then free. Closing the client closes its outbox too.
func (o *Outbox) Close() {
	o.cancel()
	o.storeBusy <- struct{}{}
	<-o.storeBusy
	o.c.mu.Lock()
	defer o.c.mu.Unlock()
	if o.c.outbox == o {
		o.c.outbox = nil
		o.c.queue.remove(func(it item) bool { return it.outbox })
	}
}

func (c *Client) closeOutbox() {
	c.mu.Lock()
	o := c.outbox
	c.mu.Unlock()
	if o != nil {
		o.Close()
	}
}

// withStore runs use when no other is using the store, unless the outbox has been closed by then. The context that use
// gets ends with ctx or the outbox.
func (o *Outbox) withStore(ctx context.Context, use func(context.Context) error) error {
	select {
	case o.storeBusy <- struct{}{}:
		defer func() { <-o.storeBusy }()
	case <-ctx.Done():
	case <-o.ctx.Done():
	}
	switch {
	case o.c.Err() != nil:
		return o.c.Err()
	case o.ctx.Err() != nil:
		return ErrOutboxClosed
	case ctx.Err() != nil:
		return ctx.Err()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(o.ctx, cancel)()
	return use(ctx)
}

// findIf returns the listed message with an ID, provided that it is in a state that allows what the caller wants.
func (o *Outbox) findIf(id string, allowed func(*outboxEntry) bool, refusal string) (*outboxEntry, error) {
	o.c.mu.Lock()
	defer o.c.mu.Unlock()
	e := o.findLocked(id)
	switch {
	case e == nil:
		return nil, &Error{Code: NotFound, Message: fmt.Sprintf("the outbox has no message with the ID %q", id)}
	case !allowed(e):
		return nil, &Error{Code: FailedPrecondition, Message: refusal}
	}
	return e, nil
}

func (o *Outbox) findLocked(id string) *outboxEntry {
	for _, entries := range [][]*outboxEntry{o.unsent, o.sent} {
		if i := slices.IndexFunc(entries, func(e *outboxEntry) bool { return e.id == id }); i >= 0 {
			return entries[i]
		}
	}
	return nil
}

func (o *Outbox) nextPositionLocked() int64 { return max(time.Now().UnixMilli(), o.highest+1) }

// appendLocked lists an unsent message last, and makes sure that a goroutine will send it unless it has failed.
func (o *Outbox) appendLocked(e *outboxEntry) {
	o.unsent, o.highest = append(o.unsent, e), e.position
	if !e.failed() && !o.senders[e.to] {
		o.senders[e.to] = true
		go o.sendAll(e.to)
	}
	o.notifyLocked()
}

func (o *Outbox) removeLocked(e *outboxEntry) {
	o.unsent = slices.DeleteFunc(o.unsent, func(other *outboxEntry) bool { return other == e })
	o.notifyLocked()
}

// unlistSentLocked takes those sent messages off the outbox's list whose own copy has been committed or will never
// come. restarted, unless it is zero, is where a stream has just started over: no copy of another epoch follows that.
func (c *Client) unlistSentLocked(restarted Cursor) {
	o := c.outbox
	if o == nil {
		return
	}
	listed := len(o.sent)
	o.sent = slices.DeleteFunc(o.sent, func(e *outboxEntry) bool {
		at, name := e.cursor, string(e.cursor.Stream)
		committed := c.gate.Cursor(name)
		return at.IsZero() || !c.gate.Expects(name) ||
			(committed.Epoch == at.Epoch && committed.Seq >= at.Seq) ||
			(restarted.Stream == at.Stream && restarted.Epoch != at.Epoch)
	})
	if len(o.sent) < listed {
		o.notifyLocked()
	}
}

// notifyLocked has the dispatcher run the callbacks. At most one task is queued.
func (o *Outbox) notifyLocked() {
	if !o.queued && o.ctx.Err() == nil {
		o.queued = true
		o.c.pushLocked(item{outbox: true, task: o.report})
	}
}

func (o *Outbox) report() {
	o.c.mu.Lock()
	err := o.unreportedErr
	o.queued, o.unreportedErr = false, nil
	o.c.mu.Unlock()
	if err != nil && o.opts.OnError != nil && o.ctx.Err() == nil {
		o.opts.OnError(err)
	}
	for range len(o.results) { // Those that are added meanwhile queue another task.
		if result := <-o.results; o.ctx.Err() == nil {
			o.opts.OnResult(result)
		}
	}
	if o.opts.OnChange != nil && o.ctx.Err() == nil {
		o.opts.OnChange(o)
	}
}
