package live

import "github.com/holdfast-im/holdfast/api/protocol"

// row is a known conversation. Its Last has only the cursor, and LastMessage has the message. Cursors and messages are
// shared with inputs, so they are replaced and never changed.
type row struct {
	*protocol.Conversation
	ahead    *protocol.Cursor // the as_of that the row came with
	hiddenAt *protocol.Cursor
}

// newRow takes over a row of a reply.
func newRow(c *protocol.Conversation) *row {
	r := &row{Conversation: c, ahead: c.GetAsOf()}
	if last := c.GetLast(); last != nil {
		r.setLast(last.GetCursor(), decode(last, new(protocol.MessageCommand)))
	}
	if !isGroup(c.GetId()) {
		r.InboxAsOf = c.GetAsOf()
	}
	if c.GetHidden() {
		r.hiddenAt = c.GetAsOf()
	}
	return r
}

func (r *row) setLast(at *protocol.Cursor, m *protocol.MessageCommand) {
	r.Last, r.LastMessage = &protocol.Command{Cursor: at}, m
}

func (r *row) updateHidden() { r.Hidden = r.hiddenAt != nil && r.GetLastSeq() <= r.hiddenAt.GetSeq() }

// badge returns what a conversation adds to the total of unread messages.
func badge(c *protocol.Conversation) int {
	if c.GetMuted() {
		return 0
	}
	return int(c.GetUnread())
}

// sortKey returns a copy of the fields by which the row sorts now.
func (r *row) sortKey() *protocol.Conversation {
	return &protocol.Conversation{Id: r.GetId(), Pinned: r.GetPinned(), ActiveAt: r.GetActiveAt(), LastSeq: r.GetLastSeq()}
}

// fold applies a message or an event of the row's conversation. It returns false if the row must be read again.
func (r *row) fold(in Input, user string) (exact bool) {
	if in.at.GetStream() == r.GetAsOf().GetStream() && !sameEpoch(in.at, r.GetAsOf()) {
		return false
	}
	switch event := in.event; {
	case in.message != nil:
		r.foldMessage(in.at, in.message, user)
	case event.GetAmendment() != nil:
		return r.foldAmendment(in.at, event.GetAmendment())
	case within(in.at, r.GetInboxAsOf()): // The other events are in the inbox, and the row has this one.
	case event.GetMark() != nil:
		return r.foldMark(event.GetMark())
	case event.GetReceipt() != nil:
		r.PeerReadSeq = max(r.GetPeerReadSeq(), event.GetReceipt().GetPeerReadSeq())
	case event.GetSettings() != nil:
		return r.foldSettings(in.at, event.GetSettings())
	}
	return true
}

func (r *row) foldMessage(at *protocol.Cursor, m *protocol.MessageCommand, user string) {
	seq := at.GetSeq()
	if after(at, r.GetAsOf()) {
		r.AsOf = at
		r.count(seq, m, user)
	}
	if seq > r.GetLastSeq() ||
		(seq == r.GetLastSeq() && (r.GetLastMessage() == nil || m.GetRevision() > r.GetLastMessage().GetRevision())) {
		r.setLast(at, m)
		r.LastSeq, r.ActiveAt = seq, m.GetSentAt()
		r.updateHidden()
	}
}

// count adds a new message to the marks and the unread count, before it becomes the last.
func (r *row) count(seq uint64, m *protocol.MessageCommand, user string) {
	if m.GetSenderId() == user {
		r.ReadSeq, r.UnreadAfter, r.Unread = max(r.GetReadSeq(), seq), max(r.GetUnreadAfter(), seq), 0
		return
	}
	// A recalled message counts too, as the event of its recall is still to come.
	if seq > r.GetUnreadAfter() {
		r.Unread++
	}
	if !isGroup(r.GetId()) && r.GetLastMessage().GetSenderId() == user { // A peer who writes has read that far.
		r.PeerReadSeq = max(r.GetPeerReadSeq(), r.GetLastSeq())
	}
}

func (r *row) foldAmendment(at *protocol.Cursor, a *protocol.Amendment) (exact bool) {
	if a.GetRecall() && after(at, r.GetAsOf()) {
		r.AsOf = at
		if a.GetSeq() > r.GetUnreadAfter() && r.GetUnread() > 0 {
			r.Unread--
		}
	}
	last := r.GetLastMessage()
	if last == nil || a.GetSeq() != r.GetLastSeq() || revisionOf(a) <= last.GetRevision() {
		return true
	}
	if a.GetMessage() == nil {
		return false
	}
	r.LastMessage = a.GetMessage()
	return true
}

func (r *row) foldMark(m *protocol.Mark) (exact bool) {
	if m.GetReadSeq() <= r.GetReadSeq() {
		return true
	}
	if !sameEpoch(m.GetAsOf(), r.GetAsOf()) {
		return false
	}
	r.ReadSeq, r.UnreadAfter = m.GetReadSeq(), max(r.GetUnreadAfter(), m.GetReadSeq())
	if after(r.GetAsOf(), m.GetAsOf()) { // The row has counted entries that the mark's count lacks.
		return false
	}
	r.Unread, r.AsOf = m.GetUnread(), m.GetAsOf()
	return true
}

func (r *row) foldSettings(at *protocol.Cursor, s *protocol.Settings) (exact bool) {
	r.InboxAsOf, r.Muted, r.Pinned, r.Blocked = at, s.GetMuted(), s.GetPinned(), s.GetBlocked()
	if s.GetHiddenAt() != nil && !sameEpoch(s.GetHiddenAt(), r.GetAsOf()) {
		return false
	}
	r.hiddenAt = s.GetHiddenAt()
	r.updateHidden()
	return true
}
