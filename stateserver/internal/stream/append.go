package stream

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

// ErrNoRepeat is the outcome of [OnlyRepeat] for a message that is not stored.
var ErrNoRepeat = errors.New("the message is not a repeat")

// Digest identifies a message for dedupe.
type Digest [12]byte

// NewDigest returns the digest of a sender's message to a stream.
func NewDigest(sender, stream, uuid string) Digest {
	text := append(make([]byte, 0, 4*protocol.MaxIDBytes), sender...) // It stays on the stack.
	sum := sha256.Sum256(append(append(append(append(text, '\n'), stream...), '\n'), uuid...))
	return Digest(sum[:])
}

// Mode says under what conditions an append stores its message.
type Mode string

// The modes.
const (
	Normal     Mode = ""
	Force      Mode = "force"  // store it even if Redis or the backlog is full
	OnlyRepeat Mode = "repeat" // store nothing, and find it if it is stored
)

// Message is what Append stores.
type Message struct {
	Stream string
	Digest Digest
	Data   []byte // an encoded MessageCommand
	Time   time.Time
	Sender string // if not empty, who must be in the group, or not be blocked by the inbox's user
	Mode   Mode
}

// Update is a change to a stream, and the gateways to push it to.
type Update struct {
	Entry    *Entry           // may be nil
	Repeat   bool             // Entry was stored by an earlier attempt
	Head     *protocol.Cursor // in place of Entry, when a change of members is repeated or a group is deleted
	Gateways []string         // those that follow the stream
	FoldDue  bool             // trimming is near to entries that the conversation list still needs
}

// Appended is where a message is. For a repeat, the entry is the one first stored, or nil if that has been trimmed.
type Appended struct {
	Update
	Cursor        *protocol.Cursor
	CheckSnapshot bool // the topic has a snapshot, and it is time for [Store.CheckSnapshot]
	HasCheckpoint bool // the stream's conversations have been folded before, and no fold is due
}

// Append stores a message at the end of its stream, unless one with the same digest was stored there within
// [DedupeWindow].
func (s *Store) Append(ctx context.Context, m Message) (Appended, error) {
	tag := NewTag()
	parts := []string{KeyDedupe, KeyDedupeOlder, KeyRanges}
	args := []any{NewEpoch(), tag, NewRecord(m.Time, kindMessage, m.Data), m.Digest[:], string(m.Mode), SenderArg(m.Stream, m.Sender)}
	switch kind := kindOf(m.Stream); { // Each argument costs Redis time, so those that say nothing are left out.
	case kind == protocol.KindUser:
		parts = parts[:2]
	case kind == protocol.KindTopic && m.Mode == Normal:
		parts, args = parts[:2], args[:4]
	case kind == protocol.KindTopic:
		parts, args = parts[:2], args[:5]
	}
	switch r, err := Refusal(s.append.Run(ctx, s.Keys(m.Stream, parts...), args...)); {
	case err != nil:
		return Appended{}, err
	case r.Str(0) == "new":
		return Appended{}, ErrNoRepeat
	case r.Str(0) == "repeat":
		u := DecodeUpdate(m.Stream, r)
		return Appended{Cursor: DecodeCursor(m.Stream, r, 1), Update: Update{Entry: u.Entry, Repeat: true, Gateways: u.Gateways}}, nil
	default:
		appended, backlog := decodeStored(m, binary.BigEndian.Uint32(tag), r.Str(0), s.db.Now().UnixMilli())
		if backlog {
			s.backlogged.Store(m.Stream, true)
		}
		return appended, nil
	}
}

// decodeStored reads the reply of append.lua for a message that was new. backlog says that it was forced past a full one.
func decodeStored(m Message, tag uint32, text string, now int64) (_ Appended, backlog bool) {
	epoch, rest, _ := strings.Cut(text[tagBytes:], "\n")
	number, routes, _ := strings.Cut(rest, "\n")
	number, due := strings.CutSuffix(number, "!")
	number, backlog = strings.CutSuffix(number, "#")
	number, checkpoint := strings.CutSuffix(number, "?")
	seq, _ := strconv.ParseUint(number, 10, 64)
	cursor := &protocol.Cursor{Stream: m.Stream, Epoch: epoch, Seq: seq, Tag: tag}
	entry := &Entry{Cursor: cursor, PreviousTag: DecodeTag(text), Time: m.Time, Type: protocol.CommandType_MESSAGE, Data: m.Data}

	var gateways []string
	for routes != "" {
		var gateway, expiry string
		gateway, routes, _ = strings.Cut(routes, "\n")
		expiry, routes, _ = strings.Cut(routes, "\n")
		if expires, _ := strconv.ParseInt(expiry, 10, 64); expires > now {
			gateways = append(gateways, gateway)
		}
	}
	topic := kindOf(m.Stream) == protocol.KindTopic
	return Appended{
		Cursor: cursor, CheckSnapshot: due && topic, HasCheckpoint: checkpoint,
		Update: Update{Entry: entry, Gateways: gateways, FoldDue: due && !topic},
	}, backlog
}

// CheckBacklog fails with [ErrBacklog] if a forced append has found a stream's backlog full, and it still is. It is how a sender's
// own inbox, whose copy of a message must be stored once the receiver's is, keeps to its bound.
func (s *Store) CheckBacklog(ctx context.Context, stream string) error {
	if _, full := s.backlogged.Load(stream); !full {
		return nil
	}
	_, err := Refusal(s.backlog.Run(ctx, s.Keys(stream)))
	if err == nil {
		s.backlogged.Delete(stream)
	}
	return err
}

// DecodeUpdate reads a reply that starts {outcome, epoch, seq, tag, entry, gateways, 1 if a fold is due}. If it has no
// entry, the update has the position as its head: an earlier attempt made the change, and may not have pushed it.
func DecodeUpdate(stream string, r redisx.Reply) Update {
	if r.Str(4) == "" {
		return Update{Head: DecodeCursor(stream, r, 1), Gateways: r.Strings(5)}
	}
	return Update{Entry: DecodeEntry(stream, r.Str(1), r.Uint(2), r.Str(4)), Gateways: r.Strings(5), FoldDue: r.Int(6) == 1}
}

// Audience is who may get an ephemeral message.
type Audience struct {
	Epoch    string
	Seq      uint64 // a group's last membership change; otherwise 0
	Gateways []string
}

// Audience finds the followers of a stream. sender is as in [Message].
func (s *Store) Audience(ctx context.Context, stream, sender string) (Audience, error) {
	r, err := Refusal(s.audience.Run(ctx, s.keysWithRanges(stream), SenderArg(stream, sender)))
	return Audience{Epoch: r.Str(1), Seq: r.Uint(2), Gateways: r.Strings(3)}, err
}
