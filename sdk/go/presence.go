package holdfast

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// presencePrefix starts the name of the stream under which the server keeps a watch.
const presencePrefix = string(protocol.KindPresence) + ":"

// Presence says whether a watched user is connected. Each replaces the one before.
type Presence struct {
	User string
	// Online stays true for 10 s after the user's last connection has closed.
	Online bool
	// LastSeen is when a user who is not online last was. It is zero if that is not known.
	LastSeen time.Time
	// Err, unless it is nil, means that the watch has ended, as when the user has blocked the watcher. The other fields
	// but User are then zero.
	Err error
}

// watchList is the users whose presence is watched. Client.mu guards it.
type watchList struct {
	users   map[string]*watch
	notices map[string]Presence // what OnPresence has yet to be told, by user
	queued  bool                // the dispatcher has a task to tell it
}

type watch struct {
	reported Presence    // zero before the first
	due      bool        // it must be sent to the server again
	alone    bool        // its batch was refused, so it is sent by itself to find the user that the server objects to
	failures int         // since the last PRESENCE
	retry    *time.Timer // makes it due
}

// Watch has [Config.OnPresence] told of up to 200 more users, on this connection and every later one. If the server
// refuses one of them, none is added. Watches count towards a connection's 1,000 streams.
func (c *Client) Watch(ctx context.Context, users ...string) error {
	if c.cfg.OnPresence == nil {
		return invalid("the Config has no OnPresence")
	}
	return c.inWatchTurn(ctx, users, func(users []string) error {
		if _, err := c.await(ctx); err != nil { // Otherwise the login would send these users too.
			return err
		}
		// Add the users first, as their PRESENCE comes right behind the reply.
		added, err := c.addWatches(users)
		if err != nil {
			return err
		}
		err = c.featureCommand(ctx, protocol.CommandType_WATCH, &protocol.WatchCommand{Add: users}, nil)
		if err == nil {
			return nil
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.forgetWatchesLocked(added...)
		if errors.Is(err, ErrOutcomeUnknown) && len(added) > 0 && c.session != nil {
			// If this fails too, their frames are ignored until the connection ends.
			undo := marshal(&protocol.WatchCommand{Remove: added})
			_ = c.session.requestLocked(protocol.CommandType_WATCH, undo, func(*protocol.Command) {})
		}
		return err
	})
}

// Unwatch stops watching up to 200 users, and waits for the server to agree. It does not wait for a connection.
func (c *Client) Unwatch(ctx context.Context, users ...string) error {
	return c.inWatchTurn(ctx, users, func(users []string) error {
		c.mu.Lock()
		c.forgetWatchesLocked(users...)
		s := c.session
		c.mu.Unlock()
		if s == nil {
			return c.Err()
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.ctx, cancel)()
		err := c.featureCommand(ctx, protocol.CommandType_WATCH, &protocol.WatchCommand{Remove: users}, nil)
		if s.ctx.Err() != nil { // The watches went with the connection.
			return c.Err()
		}
		return err
	})
}

// inWatchTurn checks the users of a call, and runs it without repeats among them. One WATCH is in flight at a time, so
// that the server sees additions and removals in the order of the calls.
func (c *Client) inWatchTurn(ctx context.Context, users []string, run func(users []string) error) error {
	users = slices.Compact(slices.Sorted(slices.Values(users)))
	if len(users) == 0 {
		return nil
	}
	if len(users) > protocol.MaxWatchBatch {
		return invalid("the call names %d users; the limit is %d", len(users), protocol.MaxWatchBatch)
	}
	for _, user := range users {
		if err := protocol.CheckID("the user ID", user); err != nil {
			return invalid("%v", err)
		}
	}
	defer c.trackCaller()()
	leave, err := c.takeTurn(ctx, turnKey{kind: watchTurn})
	if err != nil {
		return err
	}
	defer leave()
	return run(users)
}

// addWatches adds the users who are not watched yet, and returns them.
func (c *Client) addWatches(users []string) (added []string, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	added = slices.DeleteFunc(slices.Clone(users), func(user string) bool { return c.watches.users[user] != nil })
	held := len(c.watches.users)
	for _, notice := range c.watches.notices {
		if notice.Err != nil { // A watch that has ended counts until that is reported, which bounds the notices.
			held++
		}
	}
	if held+len(added) > protocol.MaxStreams {
		return nil, &Error{Code: ResourceExhausted, Message: fmt.Sprintf("at most %d users can be watched", protocol.MaxStreams)}
	}
	for _, user := range added {
		c.watches.users[user] = new(watch)
		delete(c.watches.notices, user)
	}
	return added, nil
}

func (c *Client) forgetWatchesLocked(users ...string) {
	for _, user := range users {
		if w := c.watches.users[user]; w != nil && w.retry != nil {
			w.retry.Stop()
		}
		delete(c.watches.users, user)
		delete(c.watches.notices, user)
	}
}

// isPresence reports whether a frame is about a watch. Such a frame must not reach the gate or the Store.
func isPresence(frame *protocol.Command) bool {
	return frame.GetType() == protocol.CommandType_PRESENCE || strings.HasPrefix(frame.GetCursor().GetStream(), presencePrefix)
}

// receivePresenceLocked takes a frame about a watch. BEGIN and LIVE, which an older gateway sends, are ignored.
func (c *Client) receivePresenceLocked(s *session, frame *protocol.Command) {
	switch frame.GetType() {
	case protocol.CommandType_PRESENCE:
		var p protocol.Presence
		if proto.Unmarshal(frame.GetData(), &p) != nil || c.watches.users[p.GetUserId()] == nil {
			return
		}
		c.watches.users[p.GetUserId()].failures = 0
		c.notifyPresenceLocked(Presence{User: p.GetUserId(), Online: p.GetOnline(), LastSeen: optionalTime(p.GetLastSeen())})
	case protocol.CommandType_END:
		user := strings.TrimPrefix(frame.GetCursor().GetStream(), presencePrefix)
		// InvalidArgument is temporary too: it comes from a server that is too old to know the stream's name.
		if code := Code(frame.GetCode()); code == InvalidArgument || code == Internal || code == Unavailable {
			c.restoreWatchLaterLocked(s, user)
		} else {
			c.endWatchLocked(user, errorIn(frame))
		}
	}
}

func (c *Client) endWatchLocked(user string, cause error) {
	if c.watches.users[user] != nil {
		c.forgetWatchesLocked(user)
		c.notifyPresenceLocked(Presence{User: user, Err: cause})
	}
}

func (c *Client) notifyPresenceLocked(p Presence) {
	c.watches.notices[p.User] = p
	if !c.watches.queued {
		c.watches.queued = true
		c.pushLocked(item{task: c.reportPresence})
	}
}

// reportPresence tells OnPresence of the notices, except those that repeat what it was last told.
func (c *Client) reportPresence() {
	c.mu.Lock()
	c.watches.queued = false
	users := slices.Sorted(maps.Keys(c.watches.notices))
	c.mu.Unlock()
	for _, user := range users {
		c.mu.Lock()
		p, isNews := c.watches.notices[user] // An earlier callback may have unwatched the user.
		delete(c.watches.notices, user)
		if w := c.watches.users[user]; w != nil && isNews {
			isNews, w.reported = p != w.reported, p
		}
		c.mu.Unlock()
		if isNews && c.ctx.Err() == nil {
			c.cfg.OnPresence(p)
		}
	}
}
