package check

import (
	"slices"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
)

// A Log is a copy of an inbox or a group, which a reader builds page by page. It keeps the entries that the store
// trims, and also those that it loses in going back in time, so a stream can be replayed up to any cursor that was ever
// read. The zero value is empty.
type Log struct {
	entries map[Position]*logEntry
	head    *logEntry // the last that was read
	highest uint64    // of all seqs
}

// A logEntry is an entry as it stood when it was first read.
type logEntry struct {
	*backend.HistoryEntry
	seq          uint64
	conversation string // of a message or an event
	previous     *logEntry
}

// PositionOf returns a cursor without its stream's name.
func PositionOf(c *protocol.Cursor) Position {
	return Position{Epoch: c.GetEpoch(), Seq: c.GetSeq(), Tag: c.GetTag()}
}

// Add adds consecutive entries. It reports false, and adds nothing, unless the first is known already or is the first
// of its stream. Only such an overlap shows which of several entries with one seq the page continues.
func (l *Log) Add(page []*backend.HistoryEntry) bool {
	if len(page) == 0 || page[0].GetCursor().GetSeq() > 1 && l.entries[PositionOf(page[0].GetCursor())] == nil {
		return false
	}
	if l.entries == nil {
		l.entries = map[Position]*logEntry{}
	}
	l.head = nil
	for _, e := range page {
		at := PositionOf(e.GetCursor())
		if l.entries[at] == nil {
			conversation := e.GetEvent().GetConversation()
			if m := e.GetMessage(); m != nil {
				_, owner, _ := protocol.ParseStream(e.GetCursor().GetStream())
				conversation = protocol.ConversationOf(m, owner)
			}
			l.entries[at] = &logEntry{HistoryEntry: e, seq: at.Seq, conversation: conversation, previous: l.head}
		}
		l.head, l.highest = l.entries[at], max(l.highest, at.Seq)
	}
	return true
}

// Head returns the cursor of the last entry that was read, or nil.
func (l *Log) Head() *protocol.Cursor {
	if l == nil || l.head == nil {
		return nil
	}
	return l.head.GetCursor()
}

// upTo returns the stream as it was at a cursor, oldest first. It reports false if that entry was never read.
func (l *Log) upTo(at *protocol.Cursor) (entries []*logEntry, known bool) {
	if at.GetSeq() == 0 {
		return nil, true
	}
	if l == nil {
		return nil, false
	}
	for e := l.entries[PositionOf(at)]; e != nil; e = e.previous {
		entries = append(entries, e)
	}
	slices.Reverse(entries)
	return entries, len(entries) > 0
}
