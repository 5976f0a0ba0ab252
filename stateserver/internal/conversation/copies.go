package conversation

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// A direct message is stored in the receiver's inbox and then in the sender's, under different seqs and in different slots.
// This file finds one copy from the other, and keeps the sender's in step with the receiver's.

// owner returns the user whose inbox has the copy, or the group.
func (m *stored) owner() string {
	_, id, _ := strings.Cut(m.Cursor.GetStream(), ":")
	return id
}

// isReceiversCopy reports whether the message is a direct one that its sender has a copy of too.
func (m *stored) isReceiversCopy() bool {
	sender := m.message.GetSenderId()
	return isInbox(m.Cursor.GetStream()) && sender != "" && sender != m.owner()
}

// isSendersCopy reports whether the message is a direct one that another user has received.
func (m *stored) isSendersCopy() bool {
	return isInbox(m.Cursor.GetStream()) && m.message.GetReceiverId() != m.owner()
}

func (s *Store) age(m *stored) time.Duration {
	return s.db.Now().Sub(time.UnixMilli(m.message.GetSentAt()))
}

// findCopy returns a user's copy of a direct message, or nil.
func (s *Store) findCopy(ctx context.Context, ref Ref, m *protocol.MessageCommand) (*stored, error) {
	v, err := s.current(ctx, ref.query())
	if err != nil {
		return nil, err
	}
	wanted := fingerprintOf(m)
	return s.find(ctx, v, search{
		ref: ref, sender: m.GetSenderId(), uuid: m.GetUuid(), last: v.end(),
		candidate:  func(it item) bool { return it.fingerprint == wanted },
		matches:    func(other *protocol.MessageCommand) bool { return other.GetSentAt() == m.GetSentAt() },
		candidates: math.MaxInt, // A recall must find the copy, whatever its sender has done.
	})
}

// storeSendersCopy completes the send of a message that is younger than the dedupe window, given the receiver's copy. The send's
// own append, if it is still to come, is then a repeat, and cannot bring back a text that has been recalled.
func (s *Store) storeSendersCopy(ctx context.Context, m *stored) error {
	sender := m.message.GetSenderId()
	appended, err := s.streams.Append(ctx, stream.Message{
		Stream: protocol.KindUser.Stream(sender), Digest: stream.NewDigest(sender, m.Cursor.GetStream(), m.message.GetUuid()),
		Data: m.Data, Time: m.Time, Mode: stream.Force,
	})
	if err == nil && !appended.Repeat {
		s.Publish(ctx, appended.Update)
	}
	return err
}

// amendSecond brings the other user's inbox up to the copy that orders amendments. second is nil if it has not been found.
func (s *Store) amendSecond(ctx context.Context, first, second *stored) (err error) {
	if first.isSendersCopy() && first.message.GetRecalled() {
		return s.recallTrimmed(ctx, first.message)
	} else if !first.isReceiversCopy() || first.message.GetRevision() == 0 {
		return nil
	}
	if second == nil {
		if s.age(first) < stream.DedupeWindow {
			err = s.storeSendersCopy(ctx, first)
		}
		if err == nil {
			second, err = s.findCopy(ctx, Direct(first.message.GetSenderId(), first.owner()), first.message)
		}
		if second == nil {
			return err
		}
	}
	_, err = s.rewrite(ctx, rewrite{at: second.Cursor, force: true, change: func(*protocol.MessageCommand) (*protocol.MessageCommand, error) {
		return first.message, nil
	}})
	return err
}

// recallTrimmed stops a recalled message from counting as unread, when its receiver's copy has already been trimmed.
func (s *Store) recallTrimmed(ctx context.Context, m *protocol.MessageCommand) error {
	ref, wanted := Direct(m.GetReceiverId(), m.GetSenderId()), fingerprintOf(m)
	matches := func(it item) bool { return !it.own && it.fingerprint == wanted }
	err := s.update(ctx, ref.query(), func(v *view) (*protocol.Event, error) {
		r := v.rows[ref.field()]
		x, err := s.indexOf(ctx, v, ref.field(), func(x index) bool { return x.has(matches) || x.reaches(r.mark.start) })
		it, _ := x.newest(matches)
		if it.seq <= r.mark.start || it.seq > v.floor || slices.Contains(r.recalled, it.seq) {
			return nil, err
		}
		return amendmentEvent(ref.Name, it.seq, m, true), nil
	})
	if err == nil {
		_, err = s.current(ctx, query{stream: ref.inbox()})
	}
	return err
}

func (s *Store) owedKeys() []string { return s.db.Keys("amendments", "owed") }

// newOwedRecord returns the record that the other copy of the message at a cursor may be owed an amendment.
func newOwedRecord(c *protocol.Cursor) string {
	return fmt.Sprintf("%s %d %d %s\n%s", c.GetEpoch(), c.GetSeq(), c.GetTag(), rand.Text(), c.GetStream())
}

// FinishOwed completes amendments of direct messages that were cut short between the two copies.
func (s *Store) FinishOwed(ctx context.Context) error {
	const batch = 100
	for done := []any{}; ; {
		r, err := s.owedClaim.Run(ctx, s.owedKeys(), append([]any{batch}, done...)...)
		records := r.Strings(0)
		if len(records) == 0 {
			return err
		}
		done = nil
		for _, record := range records {
			if s.finishOwed(ctx, record) == nil { // Otherwise it comes due again.
				done = append(done, record)
			}
		}
	}
}

func (s *Store) finishOwed(ctx context.Context, record string) error {
	position, name, _ := strings.Cut(record, "\n")
	at := &protocol.Cursor{Stream: name}
	if _, err := fmt.Sscan(position, &at.Epoch, &at.Seq, &at.Tag); err != nil {
		return err
	}
	e, err := s.readEntry(ctx, at, at.GetSeq())
	if first := asMessage(e); first != nil {
		return s.amendSecond(ctx, first, nil)
	} else if errors.Is(err, stream.ErrReplaced) {
		return nil
	}
	return err
}
