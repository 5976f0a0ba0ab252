package holdfast

import (
	"context"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/sdk/go/internal/live"
)

// ListOptions configures a [List]. Every field is optional.
type ListOptions struct {
	// PageSize is how many conversations are loaded at a time: 50 by default, and at most 200.
	PageSize int
	// OnChange is called after the first load, perhaps before OpenList has returned, and whenever the State may have
	// changed. It runs like the client's other callbacks. If it falls behind, several changes make one call.
	OnChange func(*List)
	// OnError is told when a read after the first has failed. The list keeps its rows, and tries again with backoff.
	OnError func(error)
}

// List is the user's conversations, kept equal to the server's through deliveries and reconnects until Close. It is
// safe for concurrent use, also from callbacks.
type List struct {
	view    view
	machine *live.List
}

// ListState is a list at one moment. The application may keep and change it.
type ListState struct {
	// Conversations are those loaded so far, without the hidden: pinned first, and then newest first.
	Conversations []Conversation
	// TotalUnread is the number for a badge: the unread of all conversations that are not muted, loaded or not.
	TotalUnread int
	// HasMore reports whether LoadMore can add conversations. A list holds at most 1,000.
	HasMore bool
}

// OpenList returns the user's conversation list once its first page is loaded. ctx bounds only that wait.
func (c *Client) OpenList(ctx context.Context, opts ListOptions) (*List, error) {
	size, err := pageSize(opts.PageSize, protocol.MaxConversationsPage)
	if err != nil {
		return nil, err
	}
	if err := c.Connect(ctx); err != nil {
		return nil, err
	}
	l := &List{machine: live.NewList(c.UserID(), size, live.DefaultLimits())}
	l.view = view{machine: l.machine, request: l.request, onError: opts.OnError}
	if opts.OnChange != nil {
		l.view.onChange = func() { opts.OnChange(l) }
	}
	if err := l.view.open(ctx, c); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *List) request() *viewRequest {
	command := l.machine.Request()
	if command == nil {
		return nil
	}
	reply := new(protocol.ConversationsReply)
	return &viewRequest{protocol.CommandType_CONVERSATIONS, command, reply, func() { l.machine.Reply(reply) }}
}

// State returns the list as it stands.
func (l *List) State() ListState {
	l.view.c.mu.Lock()
	defer l.view.c.mu.Unlock()
	state := ListState{TotalUnread: l.machine.Badge(), HasMore: l.machine.HasMore()}
	for _, row := range l.machine.Rows() {
		state.Conversations = append(state.Conversations, conversationFromWire(row))
	}
	return state
}

// LoadMore adds the next page, if there is one. Calls that overlap share one page. After an error the list still wants
// the page, and adds it when it can.
func (l *List) LoadMore(ctx context.Context) error {
	return l.view.load(ctx, l.machine.WantMore, l.machine.LoadingMore)
}

// Close stops the list's updates and callbacks, without waiting for a callback that is under way. Its State stays.
func (l *List) Close() { l.view.close() }
