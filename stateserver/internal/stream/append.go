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
	Force      Mode = "force"  // store it even if Redis is full
	OnlyRepeat Mode = "repeat" // store nothing, and find it if it is stored
)

// Message is what Append stores.
type Message struct {
	Stream string
	Digest Digest
	Data   []byte // an encoded MessageCommand
	Time   time.Time
	Member string // if not empty and Stream is a group, who must be in it
	Mode   Mode
}

// Update is a change to a stream, and the gateways to push it to.
type Update struct {
	Entry    *Entry           // may be nil
	Repeat   bool             // Entry was stored by an earlier attempt
	Head     *protocol.Cursor // in place of Entry, when a change of members is repeated or a group is deleted
	Gateways []string         // those that follow the stream
}

// Appended is where a message is. For a repeat, the entry is the one first stored, or nil if that has been trimmed.
type Appended struct {
	Update
	Cursor        *protocol.Cursor
	CheckSnapshot bool // the topic has a snapshot, and it is time for [Store.CheckSnapshot]
}

// Append stores a message at the end of its stream, unless one with the same digest was stored there within
// [DedupeWindow].
func (s *Store) Append(ctx context.Context, m Message) (Appended, error) {
	tag := NewTag()
	parts := []string{KeyDedupe, KeyDedupeOlder, KeyRanges}
	args := []any{NewEpoch(), tag, NewRecord(m.Time, kindMessage, m.Data), m.Digest[:], string(m.Mode), m.Member}
	if kindOf(m.Stream) != protocol.KindGroup { // Each argument costs Redis time, so those that say nothing are left out.
		if parts, args = parts[:2], args[:5]; m.Mode == Normal {
			args = args[:4]
		}
	}
	switch r, err := Refusal(s.append.Run(ctx, s.Keys(m.Stream, parts...), args...)); {
	case err != nil:
		return Appended{}, err
	case r.Str(0) == "new":
		return Appended{}, ErrNoRepeat
	case r.Str(0) == "repeat":
		u := DecodeUpdate(m.Stream, r)
		return Appended{Cursor: decodeCursor(m.Stream, r, 1), Update: Update{Entry: u.Entry, Repeat: true, Gateways: u.Gateways}}, nil
	default:
		return decodeStored(m, binary.BigEndian.Uint32(tag), r.Str(0), s.db.Now().UnixMilli()), nil
	}
}

// decodeStored reads the reply of append.lua for a message that was new.
func decodeStored(m Message, tag uint32, text string, now int64) Appended {
	epoch, rest, _ := strings.Cut(text[tagBytes:], "\n")
	number, routes, _ := strings.Cut(rest, "\n")
	number, check := strings.CutSuffix(number, "!")
	seq, _ := strconv.ParseUint(number, 10, 64)
	cursor := &protocol.Cursor{Stream: m.Stream, Epoch: epoch, Seq: seq, Tag: tag}
	entry := &Entry{Cursor: cursor, PreviousTag: decodeTag(text), Time: m.Time, Type: protocol.CommandType_MESSAGE, Data: m.Data}

	var gateways []string
	for routes != "" {
		var gateway, expiry string
		gateway, routes, _ = strings.Cut(routes, "\n")
		expiry, routes, _ = strings.Cut(routes, "\n")
		if expires, _ := strconv.ParseInt(expiry, 10, 64); expires > now {
			gateways = append(gateways, gateway)
		}
	}
	return Appended{Cursor: cursor, CheckSnapshot: check, Update: Update{Entry: entry, Gateways: gateways}}
}

// DecodeUpdate reads a reply that starts {outcome, epoch, seq, tag, entry, gateways}. If it has no entry, the update
// has the position as its head: an earlier attempt made the change, and may not have pushed it.
func DecodeUpdate(stream string, r redisx.Reply) Update {
	if r.Str(4) == "" {
		return Update{Head: decodeCursor(stream, r, 1), Gateways: r.Strings(5)}
	}
	return Update{Entry: decodeEntry(stream, r.Str(1), r.Uint(2), r.Str(4)), Gateways: r.Strings(5)}
}

// Audience is who may get an ephemeral message.
type Audience struct {
	Epoch    string
	Seq      uint64 // a group's last membership change; otherwise 0
	Gateways []string
}

// Audience finds the followers of a stream. member is as in [Message].
func (s *Store) Audience(ctx context.Context, stream, member string) (Audience, error) {
	r, err := Refusal(s.audience.Run(ctx, s.keysWithRanges(stream), member))
	return Audience{Epoch: r.Str(1), Seq: r.Uint(2), Gateways: r.Strings(3)}, err
}
