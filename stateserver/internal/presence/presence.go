// Package presence tells clients when the users whom they watch come and go.
//
// Nothing is stored but which gateways watch a user. A watch is a subscription to the name "presence:USER", which has no
// entries: its epoch is the user's state, and opening it gives PRESENCE in place of BEGIN. So a change is pushed as a new
// head, a gateway that sees another epoch opens the subscription again, and that checks the watcher's rights again too. The
// same happens when a renewal finds a change that nobody pushed, such as a gateway's death. Gateways of any version can do
// this, and a handover carries it like any subscription. A Service is safe for concurrent use.
package presence

import (
	"context"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

const (
	// maxLeaving is how many users may wait to be announced as gone. Further ones are found by the gateways' renewals.
	maxLeaving = 1 << 16
	// concurrency is how many users are announced at once.
	concurrency = 64

	epochOnline = "online"
	// epochRecheck is no user's state, so it makes every watch open again.
	epochRecheck = "recheck"
)

// Service serves watches.
type Service struct {
	sessions      *session.Store
	conversations *conversation.Store
	push          func(stream.Update)
	leaving       chan departure
}

// departure is a watched user whose connection has closed, and the time from which that shows.
type departure struct {
	user string
	due  time.Time
}

// New returns a Service that sends changes to gateways by push. Users are announced as gone only while Run runs.
func New(sessions *session.Store, conversations *conversation.Store, push func(stream.Update)) *Service {
	return &Service{sessions, conversations, push, make(chan departure, maxLeaving)}
}

// Watched returns the user whom a subscription's name watches, if it is such a name.
func Watched(name string) (user string, ok bool) {
	user, ok = strings.CutPrefix(name, protocol.KindPresence.Stream(""))
	return user, ok && protocol.CheckID("user ID", user) == nil
}

// Watcher is a user who wants to know the presence of others.
type Watcher struct {
	User   string
	Rights auth.Patterns // whom they may watch besides those who have written to them
}

// Read returns the presence of users, unless the watcher may not watch one of them. If gateway is not empty, it is from now
// on told of their changes.
func (s *Service) Read(ctx context.Context, w Watcher, gateway string, users []string) ([]session.Presence, error) {
	var unlisted []string
	for _, user := range users {
		if user != w.User && !w.Rights.Match(user) {
			unlisted = append(unlisted, user)
		}
	}
	if i, err := s.conversations.FirstStranger(ctx, w.User, unlisted); err != nil {
		return nil, err
	} else if i >= 0 {
		return nil, noRight(unlisted[i])
	}
	all, err := s.sessions.Presence(ctx, users, gateway, stream.BlockField(w.User))
	for i, p := range all {
		if p.Blocks {
			return nil, noRight(users[i])
		}
	}
	return all, err
}

func noRight(user string) error {
	return status.Errorf(codes.PermissionDenied, "no right to watch user %q", user)
}

// Head returns the cursor that stands for a user's presence.
func Head(user string, p session.Presence) *protocol.Cursor {
	if p.Online {
		return cursor(user, epochOnline)
	}
	return cursor(user, "seen "+strconv.FormatInt(p.LastSeen, 10))
}

func cursor(user, epoch string) *protocol.Cursor {
	return &protocol.Cursor{Stream: protocol.KindPresence.Stream(user), Epoch: epoch}
}

// Follow renews a gateway's watches of users, and returns their heads.
func (s *Service) Follow(ctx context.Context, gateway string, users []string) ([]*protocol.Cursor, error) {
	all, err := s.sessions.Presence(ctx, users, gateway, "")
	heads := make([]*protocol.Cursor, len(all))
	for i, p := range all {
		heads[i] = Head(users[i], p)
	}
	return heads, err
}

// Arrived tells the gateways that watch a user that they are connected.
func (s *Service) Arrived(user string, gateways []string) {
	if len(gateways) > 0 {
		s.push(stream.Update{Head: cursor(user, epochOnline), Gateways: gateways})
	}
}

// Left has watched users announced as gone after [session.Grace], unless they have a connection then.
func (s *Service) Left(users []string) {
	for _, user := range users {
		select {
		case s.leaving <- departure{user, time.Now().Add(session.Grace + 100*time.Millisecond)}:
		default:
		}
	}
}

// Recheck makes everyone who watches a user prove their right again.
func (s *Service) Recheck(ctx context.Context, user string) error {
	all, err := s.sessions.Presence(ctx, []string{user}, "", "")
	if err == nil {
		s.push(stream.Update{Head: cursor(user, epochRecheck), Gateways: all[0].Watchers})
	}
	return err
}

// Run announces the users who have left, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var calls errgroup.Group
	calls.SetLimit(concurrency)
	defer func() { _ = calls.Wait() }() // They return no error.
	for {
		var d departure
		select {
		case d = <-s.leaving:
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(time.Until(d.due)):
		case <-ctx.Done():
			return
		}
		calls.Go(func() error {
			if all, err := s.sessions.Presence(ctx, []string{d.user}, "", ""); err == nil {
				s.push(stream.Update{Head: Head(d.user, all[0]), Gateways: all[0].Watchers})
			}
			return nil
		})
	}
}
