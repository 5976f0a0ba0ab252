package holdfast

import (
	"cmp"
	"context"
	"slices"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/sdk/go/internal/live"
)

// maxMessagesPage is the most messages that the server gives in a page.
const maxMessagesPage = 500

// TimelineOptions configures a [Timeline]. Every field is optional.
type TimelineOptions struct {
	// PageSize is how many messages are loaded at a time: 50 by default, and at most 500.
	PageSize int
	// Around opens the timeline at this message, such as the one that a reply answers, instead of at the newest.
	Around *MessageRef
	// OnChange is called after the first load, perhaps before OpenTimeline has returned, and whenever the State may
	// have changed. It runs like the client's other callbacks. If it falls behind, several changes make one call.
	OnChange func(*Timeline)
	// OnError is told when a read after the first has failed. The timeline keeps its messages, and tries again with
	// backoff.
	OnError func(error)
}

// Timeline is a run of one conversation's messages without a hole, kept as they stand on the server through deliveries
// and reconnects until Close. It holds at most 5,000 messages or 16 MiB, and then drops some at the end that is not
// growing. It is safe for concurrent use, also from callbacks.
type Timeline struct {
	view         view
	machine      *live.Timeline
	conversation Stream
	marked       Cursor // of the latest MarkRead that succeeded; guarded by Client.mu
}

// TimelineState is a timeline at one moment. The application may keep and change it.
type TimelineState struct {
	// Messages are oldest first. Recalled ones keep their place.
	Messages []StoredMessage
	// HasOlder and HasNewer report whether the conversation has messages before and after these. While it has newer
	// ones, new messages appear only by LoadNewer.
	HasOlder, HasNewer bool
}

// OpenTimeline returns a conversation's timeline once its first page is loaded. ctx bounds only that wait.
func (c *Client) OpenTimeline(ctx context.Context, conversation Stream, opts TimelineOptions) (*Timeline, error) {
	size, sizeErr := pageSize(opts.PageSize, maxMessagesPage)
	around, aroundErr := refToWire("Around", opts.Around)
	if err := cmp.Or(checkConversation(conversation), sizeErr, aroundErr); err != nil {
		return nil, err
	}
	if err := c.Connect(ctx); err != nil {
		return nil, err
	}
	t := &Timeline{conversation: conversation}
	t.machine = live.NewTimeline(c.UserID(), string(conversation), around, size, live.DefaultLimits())
	t.view = view{machine: t.machine, request: t.request, onError: opts.OnError}
	if opts.OnChange != nil {
		t.view.onChange = func() { opts.OnChange(t) }
	}
	if err := t.view.open(ctx, c); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Timeline) request() *viewRequest {
	command := t.machine.Request()
	if command == nil {
		return nil
	}
	reply := new(protocol.HistoryReply)
	return &viewRequest{protocol.CommandType_MESSAGES, command, reply, func() { t.machine.Reply(reply) }}
}

// State returns the timeline as it stands.
func (t *Timeline) State() TimelineState {
	t.view.c.mu.Lock()
	state := TimelineState{HasOlder: t.machine.Has(live.Older), HasNewer: t.machine.Has(live.Newer)}
	entries := slices.Clone(t.machine.Entries())
	t.view.c.mu.Unlock()

	state.Messages = slices.Grow(state.Messages, len(entries))
	for _, e := range entries {
		state.Messages = append(state.Messages, StoredMessage{*messageFromWire(e.Message), cursorFromWire(e.At)})
	}
	return state
}

// LoadOlder adds the page before the oldest message, if there is one. Calls that overlap share one page. After an error
// the timeline still wants the page, and adds it when it can.
func (t *Timeline) LoadOlder(ctx context.Context) error { return t.load(ctx, live.Older) }

// LoadNewer is LoadOlder for the page after the newest message.
func (t *Timeline) LoadNewer(ctx context.Context) error { return t.load(ctx, live.Newer) }

func (t *Timeline) load(ctx context.Context, d live.Direction) error {
	return t.view.load(ctx, func() { t.machine.Want(d) }, func() bool { return t.machine.Loading(d) })
}

// MarkRead marks the conversation as read up to the timeline's newest message. It sends nothing if there is none, or if
// it has marked that one before, so it may be called on every change.
func (t *Timeline) MarkRead(ctx context.Context) error {
	c := t.view.c
	c.mu.Lock()
	newest := t.marked
	if entries := t.machine.Entries(); len(entries) > 0 {
		newest = cursorFromWire(entries[len(entries)-1].At)
	}
	needed := newest != t.marked
	c.mu.Unlock()
	if !needed {
		return nil
	}
	if err := c.MarkRead(ctx, t.conversation, newest); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	t.marked = newest
	return nil
}

// Close stops the timeline's updates and callbacks, without waiting for a callback that is under way. Its State stays.
func (t *Timeline) Close() { t.view.close() }
