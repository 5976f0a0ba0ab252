package conversation

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/attempt"
)

// Mark moves a user's read mark up to a seq, and tells their devices and the peer. at is as in protocol.MarkCommand. A mark
// takes writes in two slots, and repeating it completes both.
func (s *Store) Mark(ctx context.Context, ref Ref, seq uint64, at *protocol.Cursor) error {
	if seq == 0 {
		return status.Error(codes.InvalidArgument, "read_seq is missing: give the seq of the newest message that has been read")
	} else if ref.isGroup() {
		return s.markGroup(ctx, ref, seq, at)
	}
	var seen *view
	err := s.update(ctx, ref.query(), func(v *view) (*protocol.Event, error) {
		r := v.rows[ref.field()]
		to, err := s.markAt(ctx, v, ref, r.mark, seq, at)
		if seen = v; err != nil || to.read <= r.mark.read {
			return nil, err
		}
		r.moveMark(to)
		return markEvent(ref, v, r.mark), nil
	})
	if err != nil || ref.Peer() == "" {
		return err
	}
	return s.sendReceipt(ctx, ref, seen)
}

// markAt checks a client's mark, and returns it with its count. One that is not after from.start needs no count.
func (s *Store) markAt(ctx context.Context, v *view, ref Ref, from mark, seq uint64, at *protocol.Cursor) (mark, error) {
	if err := s.checkAt(ctx, v, at); err != nil {
		return mark{}, err
	} else if err := checkSeq(v, "read_seq", seq); err != nil {
		return mark{}, err
	}
	if ref.isGroup() && seq <= from.start {
		if seq < v.joined {
			return mark{}, notInConversation(seq)
		}
		return mark{read: seq}, nil
	}
	switch x, err := s.indexOf(ctx, v, ref.field(), func(x index) bool { return x.reaches(seq) }); {
	case err != nil:
		return mark{}, err
	case !x.reaches(seq) && seq <= from.read:
		return mark{}, nil
	case !x.reaches(seq):
		return mark{}, status.Errorf(codes.OutOfRange, "read_seq %d left history too long ago; mark a later message", seq)
	case !ref.isGroup() && !x.has(func(it item) bool { return it.seq == seq }):
		return mark{}, notInConversation(seq)
	default:
		return x.markAt(seq), nil
	}
}

func markEvent(ref Ref, v *view, m mark) *protocol.Event {
	return &protocol.Event{Conversation: ref.Name, Change: &protocol.Event_Mark{Mark: &protocol.Mark{
		ReadSeq: m.read, Unread: clamp(v.rows[ref.field()].unread(m)), AsOf: v.asOf,
	}}}
}

// markGroup writes the mark to the group's slot, where the list reads it, and then to the user's inbox as an event. Neither
// depends on the group's size.
func (s *Store) markGroup(ctx context.Context, ref Ref, seq uint64, at *protocol.Cursor) error {
	group, err := s.memberView(ctx, ref)
	if err != nil {
		return err
	}
	to, err := s.markAt(ctx, group, ref, group.record, seq, at)
	raised := to.read > group.record.read
	if err == nil && to.read > 0 { // A repeat writes too, so that it waits for the replicas.
		if err = attempt.Check(ctx); err == nil {
			err = s.raiseMember(ctx, group, ref.User, to, nil)
		}
	}
	if err != nil || group.record.read == 0 {
		return err
	}
	return s.update(ctx, ref.inboxQuery(), func(v *view) (*protocol.Event, error) {
		r, epoch := v.rows[ref.inboxField()], group.asOf.GetEpoch()
		if r.groupEpoch == epoch && r.mark.read == group.record.read && !raised {
			return nil, nil
		}
		r.enterEpoch(epoch)
		r.mark.read = group.record.read
		return markEvent(ref, group, group.record), nil
	})
}

// inboxQuery loads the row that has the user's settings of the conversation.
func (r Ref) inboxQuery() query {
	return query{stream: r.inbox(), fields: []string{r.inboxField()}, create: true}
}

// enterEpoch drops what an inbox's row for a group has for another epoch of the group.
func (r *row) enterEpoch(epoch string) {
	if r.groupEpoch != epoch {
		*r = row{flags: r.flags &^ hidden, groupEpoch: epoch}
	}
}

// lateCopyAge is up to what age a message that has been read gets its sender's copy, if that is missing. It is far below the
// age up to which a recall does the same, so that this never comes after one.
const lateCopyAge = time.Minute

// sendReceipt tells the peer of the newest of their messages that the user has read, by its seq in their own inbox.
func (s *Store) sendReceipt(ctx context.Context, ref Ref, v *view) error {
	read := v.rows[ref.field()].mark.read
	isRead := func(it item) bool { return !it.own && it.seq <= read }
	x, err := s.indexOf(ctx, v, ref.field(), func(x index) bool { return x.has(isRead) })
	newest, found := x.newest(isRead)
	if !found {
		return err
	}
	if found, err = s.raisePeerRead(ctx, Direct(ref.Peer(), ref.User), newest.fingerprint); found || err != nil {
		return err
	}

	// The receiver's copy is stored and pushed first, so it can be read before the sender's exists.
	e, err := s.readEntry(ctx, v.asOf, newest.seq)
	if m := asMessage(e); m != nil && s.age(m) < lateCopyAge {
		if err = s.storeSendersCopy(ctx, m); err == nil {
			_, err = s.raisePeerRead(ctx, Direct(ref.Peer(), ref.User), newest.fingerprint)
		}
	}
	return err
}

// raisePeerRead records that the peer has read one of the user's messages, and reports whether it found that message.
func (s *Store) raisePeerRead(ctx context.Context, ref Ref, message fingerprint) (found bool, err error) {
	matches := func(it item) bool { return it.own && it.fingerprint == message }
	err = s.update(ctx, ref.query(), func(v *view) (*protocol.Event, error) {
		r := v.rows[ref.field()]
		x, err := s.indexOf(ctx, v, ref.field(), func(x index) bool { return x.has(matches) || x.reaches(r.peerRead) })
		var it item
		if it, found = x.newest(matches); it.seq <= r.peerRead {
			return nil, err
		}
		r.peerRead = it.seq
		return &protocol.Event{Conversation: ref.Name, Change: &protocol.Event_Receipt{Receipt: &protocol.Receipt{PeerReadSeq: it.seq}}}, nil
	})
	return found, err
}
