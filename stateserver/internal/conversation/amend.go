package conversation

import (
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/attempt"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// Target is a message that is to be amended.
type Target struct {
	// first is the copy that orders amendments: a group's only one, or the receiver's for as long as that exists.
	first *stored
	// second is the sender's copy of a direct message. It is nil if there is none, or none yet.
	second *stored
}

// Message returns the message as it was when it was found. It must not be modified.
func (t Target) Message() *protocol.MessageCommand { return t.first.message }

// Find returns the message at a seq of a conversation. at is as in protocol.AmendCommand.
func (s *Store) Find(ctx context.Context, ref Ref, seq uint64, at *protocol.Cursor) (Target, error) {
	v, err := s.current(ctx, ref.query())
	if err != nil {
		return Target{}, err
	} else if v.removed > 0 {
		return Target{}, stream.ErrNoMember
	} else if err := s.checkAt(ctx, v, at); err != nil {
		return Target{}, err
	} else if err := checkSeq(v, "seq", seq); err != nil {
		return Target{}, err
	} else if seq < max(v.joined, 1) {
		return Target{}, notInConversation(seq)
	}

	e, err := s.readEntry(ctx, v.asOf, seq)
	own := asMessage(e)
	switch {
	case err != nil:
		return Target{}, err
	case e == nil:
		return Target{}, status.Errorf(codes.NotFound, "the entry at seq %d has left history", seq)
	case own == nil:
		return Target{}, status.Errorf(codes.InvalidArgument, "the entry at seq %d is not a message", seq)
	case protocol.ConversationOf(own.message, ref.User) != ref.Name:
		return Target{}, notInConversation(seq)
	case ref.Peer() == "":
		return Target{first: own}, nil
	}
	other, err := s.findCopy(ctx, Direct(ref.Peer(), ref.User), own.message)
	if other != nil && own.message.GetSenderId() == ref.User {
		return Target{first: other, second: own}, nil
	}
	return Target{first: own, second: other}, err
}

// Amendment is a change to a message.
type Amendment struct {
	// ID makes a repeat harmless, for the dedupe window. It need only be unique for the message. Empty: none.
	ID string
	// Sender, unless empty, must be in the group, or not be blocked by the user who has the message.
	Sender string
	// Change changes a copy of the message as it is now, or says why it may not be changed. It may be called several times, and
	// is not called for a repeat.
	Change func(*protocol.MessageCommand) error
}

// Amend makes a change to both copies of a message, and reports whether the amendment was new.
func (s *Store) Amend(ctx context.Context, t Target, a Amendment) (made bool, err error) {
	if !t.first.isReceiversCopy() && !t.first.isSendersCopy() {
		_, made, err = s.amendFirst(ctx, t, a)
		return made, err
	}
	// The two copies are in different slots. If this StateServer dies between them, another finds this record.
	owed := newOwedRecord(t.first.Cursor)
	if _, err := s.owedAdd.Run(ctx, s.owedKeys(), owed); err != nil {
		return false, err
	}
	first, made, err := s.amendFirst(ctx, t, a)
	if err == nil {
		err = s.amendSecond(ctx, first, t.second)
	}
	if code := status.Code(err); code != codes.Unavailable && code != codes.Internal {
		_, _ = s.owedClaim.Run(ctx, s.owedKeys(), 0, owed) // A record that stays only costs another look.
	}
	return made, err
}

// amendFirst changes the copy that orders amendments, and returns it as it then is.
func (s *Store) amendFirst(ctx context.Context, t Target, a Amendment) (first *stored, made bool, err error) {
	at := t.first.Cursor
	var digest []byte
	if a.ID != "" {
		sum := stream.NewDigest(fmt.Sprint(at.GetSeq(), at.GetTag()), at.GetStream(), a.ID)
		digest = sum[:]
	}
	change := func(old *protocol.MessageCommand) (*protocol.MessageCommand, error) {
		base := old
		if t.second != nil && t.second.message.GetRevision() > old.GetRevision() { // Only this copy's shard has gone back in time.
			base = t.second.message
		}
		next := proto.CloneOf(base)
		if err := a.Change(next); err != nil {
			return nil, err
		}
		if made = true; !proto.Equal(next, base) {
			next.Revision++
		}
		return next, attempt.Check(ctx)
	}
	first, err = s.rewrite(ctx, rewrite{at: at, digest: digest, sender: a.Sender, change: change})
	if first == nil && err == nil {
		err = status.Error(codes.NotFound, "the message has left history")
	}
	return first, made && err == nil, err
}

// Rewrite changes one copy of a message, in any stream and whatever is full. change is as in [Amendment]. A topic gets no event, since
// its subscribers know of none. A message that is gone is no error.
func (s *Store) Rewrite(ctx context.Context, at *protocol.Cursor, change func(*protocol.MessageCommand)) error {
	_, err := s.rewrite(ctx, rewrite{at: at, force: true, change: func(old *protocol.MessageCommand) (*protocol.MessageCommand, error) {
		next := proto.CloneOf(old)
		if change(next); !proto.Equal(next, old) {
			next.Revision = max(next.GetRevision(), old.GetRevision()+1)
		}
		return next, nil
	}})
	return err
}

// Recall makes a message a tombstone.
func Recall(m *protocol.MessageCommand) {
	m.Recalled, m.Content, m.Extra, m.EditedAt, m.Reactions, m.ReplyTo = true, "", nil, 0, nil, nil
}

// RecallAgain recalls one copy of a message whose stream has lost the event of its recall. The message itself may still be a tombstone,
// if it is in the archive.
func (s *Store) RecallAgain(ctx context.Context, at *protocol.Cursor) error {
	_, err := s.rewrite(ctx, rewrite{at: at, force: true, recall: true, change: func(old *protocol.MessageCommand) (*protocol.MessageCommand, error) {
		next := proto.CloneOf(old)
		Recall(next)
		next.Revision++
		return next, nil
	}})
	return err
}

// rewrite is a change to one copy of a message.
type rewrite struct {
	at     *protocol.Cursor
	digest []byte // if the amendment with this one has been made, nothing changes; may be nil
	sender string // as in [Amendment]
	force  bool   // even if Redis is full, as a recall always is
	recall bool   // its event is that of a recall, even if the message is a tombstone already
	change func(*protocol.MessageCommand) (*protocol.MessageCommand, error)
}

// rewrite replaces a message, and appends the event, if the change raises its revision. It returns the message as it then is,
// or nil if it is gone.
func (s *Store) rewrite(ctx context.Context, w rewrite) (*stored, error) {
	unlock, err := s.locks.lock(ctx, w.at.GetStream())
	if err != nil {
		return nil, err
	}
	var m *stored
	var appended stream.Update
	err = errConflict
	for conflicts := 0; errors.Is(err, errConflict); conflicts++ {
		if conflicts == maxConflicts {
			err = errConflicts
		} else {
			m, appended, err = s.tryRewrite(ctx, w)
		}
	}
	unlock()
	if err == nil && appended.Entry == nil {
		appended, err = s.confirmRepeat(ctx, w.at.GetStream())
	}
	if err != nil {
		return nil, err
	}
	s.Publish(ctx, appended)
	if m != nil && m.message.GetRecalled() && !isTopic(w.at.GetStream()) && !s.streams.Archived(w.at.GetStream()) {
		// Fold the recall now. Were it to expire unfolded, the message would count as unread for good.
		_, err = s.current(ctx, query{stream: w.at.GetStream()})
	}
	return m, err
}

func (s *Store) tryRewrite(ctx context.Context, w rewrite) (_ *stored, appended stream.Update, _ error) {
	at, digest := w.at, w.digest
	read, err := s.readOne(ctx, at, at.GetSeq(), digest)
	e := read.entry()
	old := asMessage(e)
	if old == nil || read.made {
		return old, appended, err
	}
	next, err := w.change(old.message)
	if err != nil {
		return nil, appended, err
	}
	result, body := old, []byte(nil)
	if next.GetRevision() > old.message.GetRevision() {
		if body, err = next.MarshalVT(); err != nil {
			return nil, appended, err
		}
		result = &stored{&stream.Entry{Cursor: e.Cursor, Time: e.Time, Type: e.Type, Data: body}, next}
	} else if digest == nil {
		return old, appended, nil
	}

	name, recall := at.GetStream(), w.recall || next.GetRecalled() && !old.message.GetRecalled()
	event := amendmentEvent(protocol.ConversationOf(next, old.owner()), at.GetSeq(), next, recall)
	sum := sha1.Sum(old.Data) // It only tells whether the message has changed, and is the one hash that scripts have.
	var record []byte
	if !isTopic(name) {
		record = stream.NewEventRecord(s.db.Now(), event, at.GetSeq())
	}
	args := append(stream.Position(e.Cursor), hex.EncodeToString(sum[:]), body, digest, stream.SenderArg(name, w.sender), recall || w.force,
		stream.NewTag(), record, stream.NewEventRecord(s.db.Now(), event, 0), e.MessageHeader(), read.copy)
	r, err := stream.Refusal(s.amend.Run(ctx, s.keys(name, stream.KeyAmended, stream.KeyRewritten), args...))
	if r.Str(0) != "ok" {
		return nil, appended, cmp.Or(err, errConflict)
	} else if body != nil && record != nil {
		appended = stream.DecodeUpdate(name, r)
	}
	return result, appended, nil
}

// amendmentEvent returns the event for a message that has just been changed, as it is stored: without the message.
func amendmentEvent(conversation string, seq uint64, m *protocol.MessageCommand, recall bool) *protocol.Event {
	amendment := &protocol.Amendment{Seq: seq, Revision: m.GetRevision(), Recall: recall}
	return &protocol.Event{Conversation: conversation, Change: &protocol.Event_Amendment{Amendment: amendment}}
}
