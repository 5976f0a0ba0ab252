// Package notice stores the queue of calls to the offline hook that are still to be made.
//
// A notice stays queued until it is settled, so it is handed out at least once. A Store is safe for concurrent use, and
// fails as package redisx describes.
package notice

import (
	"context"
	"embed"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

//go:embed lua
var files embed.FS

// remindersTTL is for how long reminders stay after the last was added, in case no StateServer works on them any more.
const remindersTTL = 48 * time.Hour

// Store holds the notices.
type Store struct {
	db                 *redisx.DB
	slot               string
	ttl                time.Duration // of the queue; 0: none
	add, claim, settle *redisx.Script
}

// New returns the notices in db.
func New(db *redisx.DB) *Store { return newStore(db, "offline", 0) }

// NewReminders returns the notices in db that have Users. They are a queue of their own, which an older StateServer never reads.
func NewReminders(db *redisx.DB) *Store { return newStore(db, "reminders", remindersTTL) }

func newStore(db *redisx.DB, slot string, ttl time.Duration) *Store {
	lua := db.Lua().With("notice", files, redisx.Settings{"DEDUPE_PERIOD": stream.DedupePeriod})
	return &Store{db, slot, ttl, lua.Durable("add", "int"), lua.Script("claim", "int"), lua.Script("settle", "int")}
}

// Notice is a message whose offline receivers the application has yet to hear of.
type Notice struct {
	Cursor *protocol.Cursor // in the receiver's inbox, or in a group
	Time   time.Time        // when the message was stored
	After  string           // in a group, the last member who has been dealt with
	Until  string           // if not empty, the last member to deal with: another notice has the rest
	// Users, if there are any, were connected when the message came, and the notice is about those who have not read it.
	Users []string
}

// String returns the stored form, which is the same for equal notices.
func (n Notice) String() string {
	c := n.Cursor
	text := fmt.Sprintf("%s %d %d %d\n%s\n%s", c.GetEpoch(), c.GetSeq(), c.GetTag(), n.Time.UnixMilli(), c.GetStream(), n.After)
	if n.Until != "" || len(n.Users) > 0 {
		text += "\n" + strings.Join(append([]string{n.Until}, n.Users...), "\n")
	}
	return text
}

func parseNotice(text string) (Notice, bool) {
	lines := strings.Split(text, "\n")
	if len(lines) == 3 {
		lines = append(lines, "")
	}
	if len(lines) < 4 {
		return Notice{}, false
	}
	c := &protocol.Cursor{Stream: lines[1]}
	var ms int64
	_, err := fmt.Sscan(lines[0], &c.Epoch, &c.Seq, &c.Tag, &ms)
	return Notice{Cursor: c, Time: time.UnixMilli(ms), After: lines[2], Until: lines[3], Users: lines[4:]}, err == nil
}

// Add queues a notice that is due after a delay, unless it was queued within [stream.DedupeWindow].
func (s *Store) Add(ctx context.Context, n Notice, delay time.Duration) error {
	same := n // A second attempt may find other users connected.
	same.Users = nil
	_, err := s.add.Run(ctx, s.db.Keys(s.slot, "queue", "queued"), n.String(), delay.Milliseconds(), same.String(), s.ttl.Milliseconds())
	return err
}

// Claim asks for notices that are due.
type Claim struct {
	Limit int           // the most wanted
	Hold  time.Duration // after which those that are not settled are handed out again
	// Held counts the notices that the caller has, by stream. The last Reserved of Limit go only to streams that it has
	// none of.
	Held     map[string]int
	Reserved int
}

// Claim returns notices that are due. Streams take turns, so one with a long backlog does not hold up another.
func (s *Store) Claim(ctx context.Context, c Claim) ([]Notice, error) {
	args := []any{c.Limit, c.Hold.Milliseconds(), c.Reserved}
	for name := range c.Held {
		args = append(args, name)
	}
	r, err := s.claim.Run(ctx, s.db.Keys(s.slot, "queue", "due", "turns"), args...)
	var notices []Notice
	for _, text := range r.Strings(0) {
		// A notice that cannot be parsed is from a later release, and stays queued for that.
		if n, ok := parseNotice(text); ok {
			notices = append(notices, n)
		}
	}
	return notices, err
}

// Settle removes n. If next is not nil, it is due after delay in n's place.
func (s *Store) Settle(ctx context.Context, n Notice, next *Notice, delay time.Duration) error {
	args := []any{n.String()}
	if next != nil {
		args = append(args, next.String(), delay.Milliseconds())
	}
	_, err := s.settle.Run(ctx, s.db.Keys(s.slot, "queue"), args...)
	return err
}

// Split divides a group's notice after a member. It returns the first part, which stays claimed for hold, and makes the
// rest due at once. If it fails, it returns n.
func (s *Store) Split(ctx context.Context, n Notice, member string, hold time.Duration) (Notice, error) {
	first, rest := n, n
	first.Until, rest.After = member, member
	_, err := s.settle.Run(ctx, s.db.Keys(s.slot, "queue"),
		n.String(), first.String(), hold.Milliseconds(), rest.String(), 0)
	if err != nil {
		return n, err
	}
	return first, nil
}
