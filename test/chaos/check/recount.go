package check

import (
	"slices"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// A recount is one user's row of one conversation, worked out from every entry since the first. It shares no code with
// the server or the SDKs, which keep running totals.
type recount struct {
	exists bool   // the user is a member of the group, or the direct conversation has a message
	joined uint64 // the seq of the user's latest joining

	last         *logEntry // the newest message
	lastRevision uint32
	lastRecalled bool

	fromOthers     []uint64 // the seqs of others' messages that are not recalled
	read, peerRead uint64
	settings       *protocol.Settings
}

// countAgain replays a conversation's stream, and then the user's inbox for marks and settings. For a direct
// conversation the two are the same.
func countAgain(user, conversation string, stream, inbox []*logEntry) *recount {
	r := replayMessages(user, conversation, stream)
	for _, e := range inbox {
		if change := e.GetMembership(); slices.Contains(change.GetRemoved(), user) &&
			protocol.KindGroup.Stream(change.GetGroupId()) == conversation {
			r.settings = nil
		}
		if e.conversation != conversation {
			continue
		}
		switch change := e.GetEvent().GetChange().(type) {
		case *protocol.Event_Mark:
			r.mark(change.Mark.GetReadSeq())
		case *protocol.Event_Receipt:
			r.peerRead = max(r.peerRead, change.Receipt.GetPeerReadSeq())
		case *protocol.Event_Settings:
			r.settings = change.Settings
		}
	}
	return r
}

func replayMessages(user, conversation string, stream []*logEntry) *recount {
	r, group := new(recount), isGroup(conversation)
	var newestOwn uint64
	for _, e := range stream {
		switch m, amendment := e.GetMessage(), e.GetEvent().GetAmendment(); {
		case group && slices.Contains(e.GetMembership().GetAdded(), user):
			r = &recount{exists: true, joined: e.seq}
		case group && slices.Contains(e.GetMembership().GetRemoved(), user):
			r.exists = false
		case e.conversation != conversation:
		case m != nil:
			// Whether it is recalled is left to the event, as the message may have been read long after its place.
			r.last, r.lastRevision, r.lastRecalled, r.exists = e, 0, false, r.exists || !group
			if m.GetSenderId() == user {
				r.read, newestOwn = e.seq, e.seq
				continue
			}
			r.fromOthers = append(r.fromOthers, e.seq)
			if !group {
				r.peerRead = newestOwn
			}
		case amendment != nil:
			if i, counted := slices.BinarySearch(r.fromOthers, amendment.GetSeq()); counted && amendment.GetRecall() {
				r.fromOthers = slices.Delete(r.fromOthers, i, i+1)
			}
			if r.last != nil && r.last.seq == amendment.GetSeq() {
				r.lastRevision = max(r.lastRevision, amendment.GetRevision())
				r.lastRecalled = r.lastRecalled || amendment.GetRecall()
			}
		}
	}
	return r
}

// mark moves the read mark, unless it is one from before the user last left the group.
func (r *recount) mark(seq uint64) {
	if seq >= r.joined {
		r.read = max(r.read, seq)
	}
}

func (r *recount) unread() uint32 {
	read, _ := slices.BinarySearch(r.fromOthers, r.read+1)
	return uint32(len(r.fromOthers) - read)
}

func (r *recount) lastSeq() uint64 {
	if r.last == nil {
		return 0
	}
	return r.last.seq
}

func (r *recount) hidden() bool {
	at := r.settings.GetHiddenAt()
	return at != nil && r.lastSeq() <= at.GetSeq()
}
