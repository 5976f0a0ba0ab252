package userdata

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/archiver"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/messaging"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

const (
	// turnTTL is how long a call that has stood still keeps others from going on with its erasure.
	turnTTL = 10 * time.Second
	// erasureTTL is for how long an erasure that is not finished keeps its progress, and its user out.
	erasureTTL = 30 * 24 * time.Hour
	// disconnectWait is how long a gateway has to close the user's connections. A command that they had under way has ended by then.
	disconnectWait = 15 * time.Second
	// pollInterval is the pause while an erasure waits for that, or for its turn.
	pollInterval = 50 * time.Millisecond

	// erasedAtOnce is how many messages one step changes, in up to erasedStreams streams at a time.
	erasedAtOnce, erasedStreams = 200, 8
	keyErasure                  = "erasure"
)

var (
	errTaken  = errors.New("another call has the turn")
	errOutage = status.Error(codes.Unavailable, "the erasure has begun, but cannot be completed while the archive is down; repeat it")
)

// erasure is one call of an erasure. Its exported fields are the progress, which is stored as JSON.
type erasure struct {
	Step  int         `json:"step"`
	Since int64       `json:"since"` // Unix ms
	Walk  walk        `json:"walk,omitzero"`
	Key   archive.Key `json:"key,omitzero"`
	// Outage says that the steps are those for while the archive is down. They do not count, and all begins again afterwards.
	Outage bool `json:"outage,omitempty"`

	s            *Service
	user, holder string
}

// Erase goes on with the erasure of a user, or begins one, and reports whether it is complete. Each step is safe to repeat, and counts
// only once it is archived.
func (s *Service) Erase(ctx context.Context, user string) (done bool, err error) {
	e := &erasure{s: s, user: user, holder: rand.Text(), Since: s.DB.Now().UnixMilli()}
	r, err := e.run(ctx)
	if errors.Is(err, errTaken) {
		return false, pause(ctx)
	} else if err != nil {
		return false, err
	}
	_ = json.Unmarshal([]byte(r.Str(1)), e) // Without any progress, it begins.

	if down := s.Archive != nil && s.Archive.Problem() != ""; down != e.Outage {
		e.Step, e.Walk, e.Key, e.Outage = 0, walk{Whole: down}, archive.Key{}, down
	}

	steps, saved := e.steps(), e.progress()
	for end := time.Now().Add(callTime); e.Step < len(steps) && time.Now().Before(end); {
		var finished bool
		if finished, err = steps[e.Step](ctx); err != nil {
			break
		} else if finished {
			e.Step, e.Key = e.Step+1, archive.Key{}
		}
		saved = e.progress()
		if _, err = e.run(ctx, saved, turnTTL.Milliseconds()); err != nil {
			break
		}
	}
	if err == nil && e.Outage {
		err = errOutage
	}
	if done = err == nil && e.Step >= len(steps); done {
		saved = ""
	}
	_, unsaved := e.run(ctx, saved, 0)
	if err = cmp.Or(err, unsaved); errors.Is(err, errTaken) {
		return false, nil
	} else if errors.Is(err, archiver.ErrUnconfirmed) {
		return false, errOutage
	}
	return done && err == nil, err
}

// step does some of an erasure's work, and is called until it has finished.
type step func(context.Context) (finished bool, _ error)

func (e *erasure) steps() []step {
	if e.Outage {
		return []step{inRedisOnly(e.disconnect), inRedisOnly(e.leaveGroups), inRedisOnly(e.inRedis)}
	}
	// The inbox goes before the other copies of its messages are changed, since an amendment could otherwise bring one of them back from
	// it. It goes again at the end, with whatever has come meanwhile.
	return []step{
		e.disconnect, e.leaveGroups, e.deleteInbox,
		e.inRedis, e.inArchive(archive.Party), e.inArchive(archive.Reactor),
		e.leaveGroups, e.deleteInbox, e.purgeInbox, e.admit,
	}
}

// inRedisOnly makes a step take effect as far as it can without the archive.
func inRedisOnly(do step) step {
	return func(ctx context.Context) (bool, error) {
		finished, err := do(ctx)
		if errors.Is(err, archiver.ErrUnconfirmed) {
			return finished, nil
		} else if errors.Is(err, archive.ErrUnavailable) {
			return true, nil
		}
		return finished, err
	}
}

func (e *erasure) progress() string {
	text, _ := json.Marshal(e) // It has only text and numbers.
	return string(text)
}

// run runs lua/erasure.lua.
func (e *erasure) run(ctx context.Context, args ...any) (redisx.Reply, error) {
	return refusal(e.s.erasure.Run(ctx, e.s.DB.Keys(e.inbox(), keyErasure), append([]any{e.holder}, args...)...))
}

func refusal(r redisx.Reply, err error) (redisx.Reply, error) {
	if r.Str(0) == "taken" {
		return nil, errTaken
	}
	return r, err
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(pollInterval):
		return nil
	case <-ctx.Done():
		return redisx.ErrUnavailable
	}
}

func (e *erasure) inbox() string { return protocol.KindUser.Stream(e.user) }

// disconnect keeps the user out, so that they write nothing behind the erasure.
func (e *erasure) disconnect(ctx context.Context) (bool, error) {
	var connected []session.Eviction
	err := e.s.Archiver.Confirm(ctx, func(ctx context.Context) (err error) {
		// This creates the inbox if the user has only written elsewhere. Its deletion is how the feed tells of the erasure.
		if _, err = e.s.Streams.History(ctx, "", e.inbox(), 1, 0); err != nil {
			return err
		} else if _, err = e.s.Sessions.Kick(ctx, e.user, session.Erasure, erasureTTL); err == nil {
			connected, err = e.s.Sessions.Kick(ctx, e.user, "", 0)
			e.s.Evict(connected)
		}
		return err
	})
	if err != nil || len(connected) == 0 || e.s.DB.Now().Sub(time.UnixMilli(e.Since)) > disconnectWait {
		return true, err
	}
	return false, pause(ctx)
}

func (e *erasure) admit(ctx context.Context) (bool, error) {
	return true, e.s.Archiver.Confirm(ctx, func(ctx context.Context) error { return e.s.Sessions.Unban(ctx, e.user, session.Erasure) })
}

// leaveGroups also repeats the user's latest removals, since an earlier call may have made one that is not archived.
func (e *erasure) leaveGroups(ctx context.Context) (bool, error) {
	groups, err := e.s.Streams.GroupsOf(ctx, e.user)
	if err != nil {
		return false, err
	}
	left, err := e.s.DB.StartCommand(ctx, "zrange", e.s.DB.Keys(e.inbox(), group.KeyLeft)[0], 0, -1).Wait()
	if err != nil {
		return false, err
	}
	for i := range left {
		groups = append(groups, left.Str(i))
	}
	return true, e.s.Archiver.Confirm(ctx, func(ctx context.Context) (evicted error) {
		for _, id := range groups {
			err := e.s.Groups.RemoveMembers(ctx, id, []string{e.user}, func(u stream.Update) { e.s.Conversations.Publish(ctx, u) })
			if errors.Is(err, archive.ErrUnavailable) { // Redis may have the others.
				evicted = err
			} else if err != nil && !errors.Is(err, stream.ErrNoGroup) && status.Code(err) != codes.FailedPrecondition { // It is being deleted.
				return err
			}
		}
		return evicted
	})
}

func (e *erasure) deleteInbox(ctx context.Context) (bool, error) {
	keys := e.s.Streams.Keys(e.inbox(), keyErasure, stream.KeyDedupe, stream.KeyDedupeOlder, stream.KeyRows, stream.KeyOrder, stream.KeyIndex,
		stream.KeySaved, stream.KeyAmended, stream.KeyRewritten, stream.KeyGroups, group.KeyLeft)
	return true, e.s.Archiver.Confirm(ctx, func(ctx context.Context) error {
		_, err := refusal(e.s.deleteInbox.Run(ctx, keys, e.holder))
		return err
	})
}

func (e *erasure) purgeInbox(ctx context.Context) (bool, error) {
	if e.s.Archive == nil {
		return true, nil
	}
	more, err := e.s.Archive.PurgeEnded(ctx, e.inbox())
	return !more, err
}

// erased returns a message outside a user's inbox without what they have written of it, or nil if that is nothing.
func erased(entry *stream.Entry, user string) *protocol.MessageCommand {
	m := entry.Message()
	if m == nil || entry.Cursor.GetStream() == protocol.KindUser.Stream(user) {
		return nil
	}
	if messaging.Erase(m, user); proto.Equal(m, entry.Message()) {
		return nil
	}
	m.Revision++
	return m
}

// inRedis erases from the entries that the archive lacks. Those that it gains meanwhile are left to the next steps. It has every stream
// archived on its way, since what an earlier call has erased in Redis alone leaves nothing to find, and a rewind could undo it.
func (e *erasure) inRedis(ctx context.Context) (bool, error) {
	e.Walk.flush = !e.Outage
	before := e.Walk
	entries, err := e.s.next(ctx, e.user, &e.Walk, protocol.KindUser, protocol.KindGroup, protocol.KindTopic)
	if err != nil {
		return false, err
	}
	if entries = slices.DeleteFunc(entries, func(entry *stream.Entry) bool { return erased(entry, e.user) == nil }); len(entries) > erasedAtOnce {
		entries, e.Walk = entries[:erasedAtOnce], before // The next step reads the same page, and finds the rest.
	}
	return e.Walk.finished(), e.rewrite(ctx, entries)
}

func (e *erasure) inArchive(how archive.Involvement) step {
	return func(ctx context.Context) (bool, error) {
		if e.s.Archive == nil {
			return true, nil
		}
		rows, err := e.s.Archive.Involving(ctx, e.user, how, e.Key, erasedAtOnce)
		if len(rows) == 0 {
			return true, err
		}
		var live []*stream.Entry
		var replaced []archive.Row
		for _, row := range rows {
			entry := row.Decode()
			if m := erased(entry, e.user); m != nil {
				row.Entry = entry.StoredWith(m)
				if replaced = append(replaced, row); !row.Orphan {
					live = append(live, entry)
				}
			}
		}
		e.Key = rows[len(rows)-1].Key()
		if err := e.rewrite(ctx, live); err != nil || len(replaced) == 0 {
			return false, err
		}
		return false, e.s.Archive.Replace(ctx, replaced)
	}
}

// rewrite amends messages as a recall does. So counts stay right, and clients and the feed hear of it.
func (e *erasure) rewrite(ctx context.Context, entries []*stream.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	byStream := map[string][]*protocol.Cursor{}
	for _, entry := range entries {
		byStream[entry.Cursor.GetStream()] = append(byStream[entry.Cursor.GetStream()], entry.Cursor)
	}
	return e.s.Archiver.Confirm(ctx, func(ctx context.Context) error {
		var calls errgroup.Group
		calls.SetLimit(erasedStreams)
		for _, cursors := range byStream {
			calls.Go(func() error {
				for _, at := range cursors {
					err := e.s.Conversations.Rewrite(ctx, at, func(m *protocol.MessageCommand) { messaging.Erase(m, e.user) })
					if err != nil && !errors.Is(err, stream.ErrReplaced) { // Redis no longer has such an entry.
						return err
					}
				}
				return nil
			})
		}
		return calls.Wait()
	})
}
