package live

import (
	"maps"
	"slices"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// List is the state machine of a conversation list.
type List struct {
	user, inbox string
	pageSize    int
	limits      Limits

	loaded   bool
	rows     map[string]*row
	others   int                    // the unread of the conversations that are not in rows, without the muted
	boundary *protocol.Conversation // the sort key up to which all conversations are known; nil if all are
	loadedAt *protocol.Cursor       // how far into the inbox the latest reload reached
	ahead    *protocol.Cursor       // how far into the inbox the latest reply reached

	stale        map[string]bool
	reload, more bool

	asked listRequest
	kept  keptInputs
}

// listRequest is what the request in flight is for. One field is set.
type listRequest struct {
	reload, more bool
	stale        []string
}

// NewList returns a user's list, which has yet to be loaded.
func NewList(user string, pageSize int, limits Limits) *List {
	return &List{
		user: user, inbox: protocol.KindUser.Stream(user), pageSize: pageSize, limits: limits,
		rows: make(map[string]*row), stale: make(map[string]bool), reload: true,
	}
}

// Loaded reports whether a reply has been applied.
func (l *List) Loaded() bool { return l.loaded }

// Rows returns the rows that the application sees, in order. LastMessage has each one's last message, and Last its
// cursor. They are valid until the next call that changes the list.
func (l *List) Rows() []*protocol.Conversation {
	var seen []*protocol.Conversation
	for _, r := range l.rows {
		if l.seen(r) {
			seen = append(seen, r.Conversation)
		}
	}
	slices.SortFunc(seen, protocol.CompareConversations)
	return seen
}

func (l *List) seen(r *row) bool {
	return !r.GetHidden() && (r.GetLastSeq() > 0 || r.GetPinned() || isGroup(r.GetId())) &&
		(l.boundary == nil || protocol.CompareConversations(r.Conversation, l.boundary) <= 0)
}

// Badge returns the unread of all conversations that are not muted.
func (l *List) Badge() int {
	total := l.others
	for _, r := range l.rows {
		total += badge(r.Conversation)
	}
	return total
}

// HasMore reports whether there is another page, and room for some of it.
func (l *List) HasMore() bool { return l.boundary != nil && len(l.rows) < l.limits.Rows }

// WantMore notes that the application wants another page.
func (l *List) WantMore() { l.more = true }

// LoadingMore reports whether a page that was wanted is still to come.
func (l *List) LoadingMore() bool { return l.more || l.asked.more }

// Apply applies an input, and reports whether what the application sees may have changed.
func (l *List) Apply(in Input) (changed bool) {
	l.kept.add(in, l.limits)
	if !l.loaded {
		return false
	}
	switch in.kind {
	case deliver:
		return l.deliver(in)
	case begin:
		l.begin(in)
	case end:
		if isGroup(in.at.GetStream()) {
			l.markStale(in.at.GetStream())
		}
	}
	return false
}

func (l *List) deliver(in Input) (changed bool) {
	inInbox := in.at.GetStream() == l.inbox
	id := in.conversation(l.user)
	switch r := l.rows[id]; {
	case reusesSeq(in.at, l.aheadIn(in.at.GetStream())):
		l.reload = true
	case inInbox && within(in.at, l.loadedAt):
	case in.typeZero:
		l.reload = true
	case inInbox && in.membership != nil:
		l.markStale(protocol.KindGroup.Stream(in.membership.GetGroupId()))
	case id == "":
	case in.event.GetHistoryShown() != nil:
		l.markStale(id)
	case r == nil:
		amendment := in.event.GetAmendment()
		if in.event.GetReceipt() == nil && (amendment == nil || amendment.GetRecall()) {
			l.markStale(id)
		}
	default:
		if !r.fold(in, l.user) {
			l.markStale(id)
		}
		return true
	}
	return false
}

// aheadIn returns how far into a stream the latest reply reached, or nil.
func (l *List) aheadIn(stream string) *protocol.Cursor {
	if stream == l.inbox {
		return l.ahead
	}
	if r := l.rows[stream]; r != nil {
		return r.ahead
	}
	return nil
}

func (l *List) begin(in Input) {
	stream, fresh := in.at.GetStream(), in.reason == protocol.BeginReason_FRESH
	switch r := l.rows[stream]; {
	case stream == l.inbox:
		l.reload = l.reload || !fresh || !within(in.at, l.loadedAt)
	case !isGroup(stream):
	case !fresh || (r != nil && !within(in.at, r.GetAsOf())):
		l.markStale(stream)
	}
}

func (l *List) markStale(id string) {
	if l.stale[id] = true; len(l.stale) > l.limits.Rows {
		clear(l.stale)
		l.reload = true
	}
}

// Request returns the command to send, or nil if none is needed or one is in flight. Reply or Failed must follow it.
func (l *List) Request() *protocol.ConversationsCommand {
	if l.kept.inFlight {
		return nil
	}
	var (
		command protocol.ConversationsCommand
		limit   int
	)
	switch {
	case l.reload:
		l.asked, l.reload = listRequest{reload: true}, false
		clear(l.stale)
		limit = max(l.pageSize, len(l.Rows()))
	case len(l.stale) > 0:
		command.Only = slices.Sorted(maps.Keys(l.stale))[:min(len(l.stale), l.limits.Batch)]
		command.Except = l.knownExcept(command.GetOnly())
		l.asked = listRequest{stale: command.GetOnly()}
		for _, id := range command.GetOnly() {
			delete(l.stale, id)
		}
	case l.more && l.HasMore():
		l.asked, l.more = listRequest{more: true}, false
		command.Except = l.knownExcept(nil)
		limit = min(l.pageSize, l.limits.Rows-len(l.rows))
	default:
		l.more = false
		return nil
	}
	command.Limit = uint32(min(limit, l.limits.Batch)) //nolint:gosec // At most a batch.
	l.kept.inFlight = true
	return &command
}

// knownExcept returns the sorted IDs of the known rows that are not among ids.
func (l *List) knownExcept(ids []string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.rows)), func(id string) bool { return slices.Contains(ids, id) })
}

// Failed ends the request in flight, and wants again what it was for.
func (l *List) Failed() {
	l.reload, l.more = l.reload || l.asked.reload, l.more || l.asked.more
	for _, id := range l.asked.stale {
		l.markStale(id)
	}
	l.asked, l.kept = listRequest{}, keptInputs{}
}

// Reply applies the reply to the request in flight, and takes it over.
func (l *List) Reply(reply *protocol.ConversationsReply) {
	if l.kept.overflowed {
		l.Failed()
		return
	}
	asked := l.asked
	l.asked = listRequest{}
	if asked.reload {
		clear(l.rows)
		l.loaded, l.loadedAt, l.boundary = true, reply.GetInboxAsOf(), nil
	} else if after(l.ahead, reply.GetInboxAsOf()) { // The store has lost entries that an earlier reply had.
		l.reload = true
	}
	l.ahead = reply.GetInboxAsOf()

	l.others = int(reply.GetTotalUnread())
	for _, c := range reply.GetConversations() {
		l.rows[c.GetId()] = newRow(c)
		l.others -= badge(c)
		delete(l.stale, c.GetId()) // If an input made it stale meanwhile, that is applied again below.
	}
	if asked.stale != nil {
		l.settleMissing(asked.stale, reply)
	} else {
		l.moveBoundary(reply)
	}
	l.others = max(l.others, 0)
	l.evict()

	for _, in := range l.kept.take() {
		l.Apply(in)
	}
}

// settleMissing handles the conversations that were asked for by name and are not in the reply.
func (l *List) settleMissing(asked []string, reply *protocol.ConversationsReply) {
	for _, id := range asked {
		switch {
		case slices.ContainsFunc(reply.GetConversations(), func(c *protocol.Conversation) bool { return c.GetId() == id }):
		case reply.GetNextPageToken() == "":
			delete(l.rows, id)
		default:
			l.markStale(id)
			if r := l.rows[id]; r != nil { // It is in the reply's total, and must not count twice.
				l.others -= badge(r.Conversation)
			}
		}
	}
}

// moveBoundary extends what the application sees to the end of a page. It never moves back: a page can consist of
// conversations that have just risen to the top.
func (l *List) moveBoundary(page *protocol.ConversationsReply) {
	rows := page.GetConversations()
	if page.GetNextPageToken() == "" || len(rows) == 0 {
		l.boundary = nil
		return
	}
	last := l.rows[rows[len(rows)-1].GetId()].sortKey()
	if l.boundary == nil || protocol.CompareConversations(last, l.boundary) > 0 {
		l.boundary = last
	}
}

// evict forgets the rows beyond the limit: first those that are not seen, and of each kind the last in order.
func (l *List) evict() {
	if len(l.rows) <= l.limits.Rows {
		return
	}
	var seen, unseen []*row
	for _, r := range slices.SortedFunc(maps.Values(l.rows), func(a, b *row) int {
		return protocol.CompareConversations(a.Conversation, b.Conversation)
	}) {
		if l.seen(r) {
			seen = append(seen, r)
		} else {
			unseen = append(unseen, r)
		}
	}
	for _, r := range slices.Concat(seen, unseen)[l.limits.Rows:] {
		l.others += badge(r.Conversation)
		delete(l.rows, r.GetId())
	}
	if len(seen) > l.limits.Rows {
		l.boundary = seen[l.limits.Rows-1].sortKey()
	}
}
