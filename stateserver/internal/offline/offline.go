// Package offline calls the offline hook, at least once for each acknowledged message that has a receiver who is not
// connected, or, if that is asked for, who has not read it after a while. It leaves out what is muted or recalled.
//
// The queue is in Redis, and a notice leaves it only once the hook has taken it, so any StateServer finishes what
// another began. A group message is one notice whatever the group's size: the members are gone through here, a page at
// a time. A Notifier is safe for concurrent use.
package offline

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/hook"
	"github.com/holdfast-im/holdfast/stateserver/internal/notice"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

const (
	concurrency  = 64  // hook calls of one StateServer
	reserved     = 16  // calls kept for streams that have none running, so that busy streams cannot take all
	pageSize     = 500 // members of a group in one call
	pollInterval = 500 * time.Millisecond
	holdMargin   = 5 * time.Second // how much longer than the hook's timeout a notice stays claimed

	minRetry = time.Second
	maxRetry = 5 * time.Minute
	maxAge   = 24 * time.Hour
)

var errHook = errors.New("the hook did not take the notice")

// Notifier queues notices and works through them.
type Notifier struct {
	notices  *notice.Store
	streams  *stream.Store
	groups   *group.Store
	hook     *hook.Offline
	log      *slog.Logger
	wake     chan struct{}
	presence *presence
	pages    *pageScans

	reminders     *notice.Store
	conversations *conversation.Store
	unreadAfter   time.Duration // 0: off
	badgeSlots    chan struct{}
}

// New returns a Notifier. It calls the hook only while Run runs.
func New(notices, reminders *notice.Store, streams *stream.Store, groups *group.Store, sessions *session.Store,
	conversations *conversation.Store, h *hook.Offline, unreadAfter time.Duration, log *slog.Logger) *Notifier {
	p := newPresence(sessions.Devices)
	head := func(ctx context.Context, name string) (*protocol.Cursor, error) {
		r, err := streams.Peek(ctx, "", name)
		return r.Head, err
	}
	return &Notifier{
		notices: notices, streams: streams, groups: groups, hook: h, log: log,
		wake: make(chan struct{}, 1), presence: p, pages: newPageScans(head, p.scan),
		reminders: reminders, conversations: conversations, unreadAfter: unreadAfter, badgeSlots: make(chan struct{}, badgeReaders),
	}
}

// Note queues a notice for a message in an inbox or a group, if one may be needed. It must succeed before the message
// is acknowledged: that way a retry of the send makes up for a StateServer that dies in between.
func (n *Notifier) Note(ctx context.Context, e *stream.Entry) error {
	item := notice.Notice{Cursor: e.Cursor, Time: e.Time}
	if kind, user, _ := protocol.ParseStream(e.Cursor.GetStream()); kind == protocol.KindUser {
		if absent, err := n.presence.absent(ctx, []string{user}); err != nil {
			return err
		} else if len(absent) == 0 {
			return n.remind(ctx, item, []string{user})
		}
	}
	defer n.signal()
	return n.notices.Add(ctx, item, 0)
}

func (n *Notifier) signal() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// Run works until ctx ends, and then waits for the calls that it has begun, which end at the latest with abort.
func (n *Notifier) Run(ctx, abort context.Context) {
	var queues sync.WaitGroup
	queues.Go(func() { n.runQueue(ctx, abort, n.notices, n.wake) })
	if n.unreadAfter > 0 {
		queues.Go(func() { n.runQueue(ctx, abort, n.reminders, nil) })
	}
	queues.Wait()
}

// runQueue is Run for one queue. wake may be nil.
func (n *Notifier) runQueue(ctx, abort context.Context, queue *notice.Store, wake <-chan struct{}) {
	var calls sync.WaitGroup
	defer calls.Wait()
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	claim := notice.Claim{Limit: concurrency, Hold: n.hold(), Reserved: reserved, Held: map[string]int{}}
	finished := make(chan string, concurrency) // the streams of notices
	release := func(name string) {
		claim.Limit++
		if claim.Held[name]--; claim.Held[name] == 0 {
			delete(claim.Held, name)
		}
	}

	for {
		select {
		case <-ctx.Done():
			return
		case <-poll.C:
		case <-wake:
		case name := <-finished:
			release(name)
		}
		for range len(finished) {
			release(<-finished)
		}
		if claim.Limit == 0 {
			continue
		}
		notices, _ := queue.Claim(abort, claim) // redisx logs failures.
		for _, item := range notices {
			name := item.Cursor.GetStream()
			claim.Limit--
			claim.Held[name]++
			calls.Go(func() {
				n.work(abort, queue, item)
				finished <- name
			})
		}
	}
}

func (n *Notifier) hold() time.Duration { return n.hook.Timeout + holdMargin }

func (n *Notifier) work(ctx context.Context, queue *notice.Store, item notice.Notice) {
	err := n.deliver(ctx, &item)
	var next *notice.Notice
	var delay time.Duration
	switch age := time.Since(item.Time); {
	case err == nil, errors.Is(err, stream.ErrNoGroup):
	case age > maxAge:
		n.log.Error("gave up calling the offline hook", "id", idOf(item), "error", err)
	default:
		// Waiting for half of the notice's age gives exponential backoff without storing a count of attempts.
		next, delay = &item, min(max(age/2, minRetry), maxRetry)
	}
	_ = queue.Settle(ctx, item, next, delay) // If this fails, the notice comes due again.
}

// deliver calls the hook. It may narrow a group's notice to one page.
func (n *Notifier) deliver(ctx context.Context, item *notice.Notice) error {
	message, err := n.message(ctx, item.Cursor)
	if message == nil {
		return err
	}
	call := hook.Call{Users: item.Users, Unread: len(item.Users) > 0, Message: message, Cursor: item.Cursor}

	switch {
	case call.Unread:
	case call.Message.GetConversationType() == protocol.ConversationGroup:
		if call.Users, err = n.absentMembers(ctx, call.Message, item); err != nil {
			return err
		}
	default:
		call.Users = []string{call.Message.GetReceiverId()}
	}
	if call.Users, err = n.concerned(ctx, call.Message, item.Cursor, call.Users); len(call.Users) == 0 {
		return err
	}
	call.Badges = n.badges(ctx, call.Users)
	if call.Message, err = n.message(ctx, item.Cursor); call.Message == nil { // The above can take seconds.
		return err
	}
	if call.ID = idOf(*item); !n.hook.Notify(ctx, call) {
		return errHook
	}
	return nil
}

// message returns the message at a cursor as it stands, or nil if it has left history or has been recalled.
func (n *Notifier) message(ctx context.Context, at *protocol.Cursor) (*protocol.MessageCommand, error) {
	entry, err := n.streams.EntryAt(ctx, at)
	if entry == nil {
		return nil, err
	}
	m := &protocol.MessageCommand{}
	if err := proto.Unmarshal(entry.Data, m); err != nil || m.GetRecalled() {
		return nil, err
	}
	return m, nil
}

// absentMembers narrows a group's notice to one page of members, and returns those of them who are not connected.
func (n *Notifier) absentMembers(ctx context.Context, m *protocol.MessageCommand, item *notice.Notice) ([]string, error) {
	page, err := n.page(ctx, m.GetReceiverId(), *item)
	if err != nil {
		return nil, err
	}
	absent, err := n.pages.absent(ctx, item.Cursor, item.After, page.Users)
	if err != nil {
		return nil, err
	}
	connected := slices.DeleteFunc(slices.Clone(page.Users), func(user string) bool {
		_, found := slices.BinarySearch(absent, user)
		return found || user == m.GetSenderId()
	})
	if err := n.remind(ctx, *item, connected); err != nil {
		return nil, err
	}
	if page.Next != "" {
		// Split off the remaining members before calling the hook, so that they do not wait for a page that fails.
		if *item, err = n.notices.Split(ctx, *item, page.Next, n.hold()); err != nil {
			return nil, err
		}
		n.signal()
	}
	return slices.DeleteFunc(absent, func(user string) bool { return user == m.GetSenderId() }), nil
}

// page returns the first members that a notice covers, and all of them if it has been split.
func (n *Notifier) page(ctx context.Context, groupID string, item notice.Notice) (group.Members, error) {
	var users []string
	// Members who have joined since the split can stretch what was one page over several, hence the loop.
	for after := item.After; ; {
		page, err := n.groups.Members(ctx, groupID, after, pageSize, item.Cursor.GetSeq())
		if err != nil || item.Until == "" {
			return page, err
		}
		users = append(users, slices.DeleteFunc(page.Users, func(user string) bool { return user > item.Until })...)
		if after = page.Next; after == "" || after >= item.Until {
			return group.Members{Users: users}, nil
		}
	}
}

func idOf(item notice.Notice) string {
	item.Until = "" // Leaving Until out lets a page keep its ID when the rest is split off.
	sum := sha256.Sum256([]byte(item.String()))
	return hex.EncodeToString(sum[:16])
}
