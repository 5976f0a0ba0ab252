package redisx

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"
)

// Backing is a second store that has a copy of some slots, so that Redis may lack them. Its methods are called concurrently.
type Backing interface {
	// Backs reports whether a slot is one of those.
	Backs(slot string) bool
	// Restore makes a slot present in Redis, as lua/lib/backed_before.lua defines that, even if there is nothing to put in it.
	Restore(ctx context.Context, slot string) error
	// Written says that a slot may have changed. It must not block.
	Written(slot string)
}

// The parts of a backed slot that this package names.
const (
	KeyMeta     = "meta"
	KeyJournal  = "journal"
	KeyReceipts = "receipts"
)

// The first elements of the replies that the variants for backed slots add. No other reply starts with a newline.
const replyAbsent, replyCreated = "\nabsent", "\ncreated"

// maxRestores is how often one call restores its slot. It takes more than one only if the slot is lost again at once.
const maxRestores = 3

// Backs reports whether the DB's [Backing], if it has one, has a copy of a slot.
func (db *DB) Backs(slot string) bool { return db.Backing != nil && db.Backing.Backs(slot) }

var slotUnescaper = strings.NewReplacer("%25", "%", "%7B", "{", "%7D", "}")

// parseKey is the reverse of [DB.Keys].
func (db *DB) parseKey(key string) (slot, part string) {
	slot, part, _ = strings.Cut(key[len(db.prefix)+1:], "}:")
	if strings.Contains(slot, "%") {
		slot = slotUnescaper.Replace(slot)
	}
	return slot, part
}

// prepare gives a call its script and command, which are those of the backed variant if its slot is backed.
func (s *Script) prepare(ctx context.Context, c *Call, keys []string, args []any) *Call {
	c.key = keys[0]
	if s.backed != nil && s.db.Backing != nil {
		if slot, _ := s.db.parseKey(c.key); s.db.Backing.Backs(slot) {
			s, c.backedSlot = s.backed, slot
		}
	}
	if s.wrapped {
		keys, args = slices.Concat(keys, s.db.Keys(c.backedSlot, KeyMeta, KeyJournal)), append(slices.Clip(args), "")
		if receipts, _ := ctx.Value(receiptsKey{}).(*Receipts); receipts != nil && s.durable {
			keys, args[len(args)-1] = append(keys, s.db.Keys(c.backedSlot, KeyReceipts)...), receipts.add(c.backedSlot)
		}
	}
	c.command = s.command(keys, args)
	return s.start(ctx, c)
}

// succeed ends a call with its reply, unless its slot must first be restored.
func (db *DB) succeed(c *Call, reply Reply) {
	switch {
	case c.backedSlot == "":
	case reply.Str(0) == replyAbsent:
		go db.restoreAndResend(c) // There are no more of these than callers that wait.
		return
	case reply.Str(0) == replyCreated:
		reply = reply.List(1)
		fallthrough
	case c.script.durable:
		db.Backing.Written(c.backedSlot)
	}
	c.reply = reply
	close(c.done)
}

func (db *DB) restoreAndResend(c *Call) {
	if c.restores++; c.restores > maxRestores {
		c.err = ErrUnavailable
	} else {
		c.err = db.Backing.Restore(c.ctx, c.backedSlot)
	}
	if c.err != nil {
		close(c.done)
		return
	}
	c.queued = time.Now()
	db.send(c)
}

// Receipts proves that Redis has not lost some writes. Each [Lua.Durable] call to a backed slot stores a random number in the
// same step as its write, so whatever loses the one loses the other.
type Receipts struct {
	db  *DB
	mu  sync.Mutex
	ids map[string][]any // by slot
}

type receiptsKey struct{}

// WithReceipts returns a context whose calls leave receipts.
func (db *DB) WithReceipts(ctx context.Context) (context.Context, *Receipts) {
	r := &Receipts{db: db, ids: map[string][]any{}}
	return context.WithValue(ctx, receiptsKey{}, r), r
}

func (r *Receipts) add(slot string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	id := rand.Text()
	r.ids[slot] = append(r.ids[slot], id)
	return id
}

// Slots returns the slots that have been written.
func (r *Receipts) Slots() (slots []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for slot := range r.ids {
		slots = append(slots, slot)
	}
	return slots
}

// Redeem deletes the receipts, and reports whether Redis still had all of them. The calls must have ended.
func (r *Receipts) Redeem(ctx context.Context) (bool, error) {
	slots := r.Slots()
	replies, err := RunEach(slots, func(_ int, slot string) *Call {
		return r.db.redeem.Start(ctx, r.db.Keys(slot, KeyReceipts), r.ids[slot]...)
	})
	return !slices.ContainsFunc(replies, func(r Reply) bool { return r.Int(0) != 1 }), err
}
