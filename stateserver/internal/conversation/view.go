package conversation

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/attempt"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// errConflict means that the checkpoint has changed since it was loaded, or the stream has gone back in time.
var errConflict = errors.New("the checkpoint has changed")

// query says what to load of a stream.
type query struct {
	stream string
	member string   // if not empty and the stream is a group's, who must be or have been in it
	fields []string // of the rows
	create bool     // an inbox that does not exist; otherwise it is loaded as empty, without an epoch
	// redisOnly fails with errArchived rather than fold entries from the archive, for a caller that must not wait for that.
	redisOnly bool
}

func (r Ref) query() query {
	q := query{stream: r.stream(), fields: []string{r.field()}}
	if r.isGroup() {
		q.member = r.User
	}
	return q
}

// view is a checkpoint, and what was read with it.
type view struct {
	checkpoint
	name         string
	storedHeader string          // empty if the stream has no checkpoint
	unsaved      bool            // entries have been folded since
	entries      []*stream.Entry // the next after the checkpoint
	head         *protocol.Cursor
	bytes        int    // of the log
	safe         uint64 // as in stream/lua/lib/stream.lua
	oldest       uint64 // the seq before the oldest entry; it is below floor if the archive has older ones than Redis
	forgot       bool   // some row has been dropped, so the archive may have messages that no index lists

	// These are of the query's member.
	joined, removed uint64 // the seqs of their joining, and of their removal or 0
	joinedAt        int64  // about when that was, in Unix ms
	record          mark
	mutes           bool // the group's copy of the member's setting
}

// end returns the last seq that the query's member may know of.
func (v *view) end() uint64 { return min(cmp.Or(v.removed, v.asOf.GetSeq()), v.asOf.GetSeq()) }

// current returns a view that covers at least all that the stream had when it was called, and is stored.
func (s *Store) current(ctx context.Context, q query) (*view, error) {
	return s.catchUp(ctx, q, false, func(v *view) error { return s.save(ctx, v, nil) })
}

// update changes rows of an inbox, and appends the event that change returns, in one step. change is given a view as from
// [Store.current], may be called several times, and returns no event if there is nothing to do.
func (s *Store) update(ctx context.Context, q query, change func(*view) (*protocol.Event, error)) error {
	unlock, err := s.locks.lock(ctx, q.stream)
	if err != nil {
		return err
	}
	var appended stream.Update
	_, err = s.catchUp(ctx, q, true, func(v *view) error {
		event, err := change(v)
		if err == nil {
			err = attempt.Check(ctx)
		}
		if err != nil {
			return err
		}
		if event == nil {
			if err = s.save(ctx, v, nil); err == nil {
				appended, err = s.confirmRepeat(ctx, q.stream)
			}
			return err
		}
		return s.save(ctx, v, &pendingEvent{event, &appended})
	})
	unlock()
	s.Publish(ctx, appended)
	return err
}

// catchUp loads a view and folds the log into it, a page at a time, until it has reached the head that it first saw. It
// stores every page but the last, and leaves that to finish. locked says that the caller has the stream's lock.
func (s *Store) catchUp(ctx context.Context, q query, locked bool, finish func(*view) error) (*view, error) {
	v, err := s.foldPages(ctx, q, true, finish)
	if !errors.Is(err, errLarge) {
		return v, err
	}
	if !locked { // Only one of the calls that find a long way to go need go it.
		unlock, err := s.locks.lock(ctx, q.stream)
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	return s.foldPages(ctx, q, false, finish)
}

// foldPages is catchUp with pages of one size. If they are small, it gives up with errLarge.
func (s *Store) foldPages(ctx context.Context, q query, small bool, finish func(*view) error) (*view, error) {
	var goal *protocol.Cursor
	reached := func(v *view) bool {
		if goal.GetEpoch() != v.head.GetEpoch() || goal.GetSeq() > v.head.GetSeq() {
			goal = v.head
		}
		return v.asOf.GetSeq() >= max(goal.GetSeq(), v.joined)
	}
	for conflicts := 0; conflicts < maxConflicts; {
		v, err := s.loadView(ctx, q, small)
		if err != nil {
			return nil, err
		}
		// Whoever won a conflict has usually passed the goal. Folding what is newer still would only contend again.
		if !reached(v) {
			err = s.fold(ctx, v, q.member)
		}
		if err == nil && !reached(v) {
			err = s.save(ctx, v, nil)
		} else if err == nil {
			if err = finish(v); err == nil {
				return v, nil
			}
		}
		if errors.Is(err, errConflict) {
			conflicts++
		} else if err != nil {
			return nil, err
		}
	}
	return nil, errConflicts
}

// errLarge means that what is to be folded does not fit in a small reply.
var errLarge = errors.New("the entries take a large read")

// loadView loads a view with the next page of entries.
func (s *Store) loadView(ctx context.Context, q query, small bool) (*view, error) {
	bytes := stream.MaxPageBytes
	if small {
		bytes = stream.SmallReplyBytes
	}
	r, err := runRead(ctx, bytes, s.load, s.keys(q.stream), q.args(stream.MaxPageBytes, small))
	v, err := decodeView(q, r, err)
	switch {
	case err != nil || max(v.asOf.GetSeq(), v.oldest) >= v.floor:
		return v, err
	case q.redisOnly:
		return nil, errArchived
	case small:
		return nil, errLarge
	}
	archived, err := s.streams.ReadArchive(ctx, v.archiveQuery(stream.Query{After: v.asOf.GetSeq(), Last: v.floor, Limit: foldPage, Bytes: bytes}))
	if len(archived) > 0 {
		v.entries = archived
	}
	return v, err
}

// errArchived means that what is to be folded begins in the archive.
var errArchived = errors.New("the entries are in the archive")

// archiveQuery returns a query with the view's stream and epoch.
func (v *view) archiveQuery(q stream.Query) stream.Query {
	q.Stream, q.Epoch = v.name, v.head.GetEpoch()
	return q
}

// fold folds the entries that were loaded with a view. member is that of its query.
func (s *Store) fold(ctx context.Context, v *view, member string) error {
	var steps []step
	var missing []string
	for _, e := range v.entries {
		if st := v.stepOf(e); st.apply != nil {
			if steps = append(steps, st); v.rows[st.field] == nil {
				missing = append(missing, st.field)
			}
		}
		v.asOf, v.unsaved = e.Cursor, true
	}
	if len(v.entries) == 0 && v.asOf.GetSeq() < v.floor { // All that was not folded has expired.
		v.asOf, v.unsaved = v.head, true
	}
	slices.Sort(missing)
	if err := s.loadRows(ctx, v, slices.Compact(missing)); err != nil {
		return err
	}
	for _, st := range steps {
		st.apply(v.rows[st.field])
	}
	if v.left[member] {
		v.record, v.mutes = mark{}, false
	}
	v.record = v.record.raise(v.members[member])
	return nil
}

// peek loads a view without folding. Its settings are current all the same.
func (s *Store) peek(ctx context.Context, q query) (*view, error) {
	r, err := s.load.Run(ctx, s.keys(q.stream), q.args(0, false)...)
	return decodeView(q, r, err)
}

// loadRows adds rows to a view.
func (s *Store) loadRows(ctx context.Context, v *view, fields []string) error {
	more := &view{}
	if len(fields) > 0 && v.storedHeader != "" {
		var err error
		if more, err = s.peek(ctx, query{stream: v.name, fields: fields}); err != nil {
			return err
		} else if more.storedHeader != v.storedHeader {
			return errConflict
		}
	}
	for _, field := range fields {
		v.addRow(field, more.stored[field])
	}
	return nil
}

// args returns the arguments of load.lua.
func (q query) args(budget int, small bool) []any {
	newEpoch := ""
	if q.create {
		newEpoch = stream.NewEpoch()
	}
	return append([]any{newEpoch, q.member, budget, small, stream.Overhead(q.stream)}, arguments(q.fields)...)
}

// decodeView reads the outcome of load.lua.
func decodeView(q query, r redisx.Reply, err error) (*view, error) {
	switch r, err = stream.Refusal(r, err); {
	case err != nil:
		return nil, err
	case r.Str(0) == "large":
		return nil, errLarge
	case r.Str(0) == "none" && !isInbox(q.stream):
		return nil, stream.ErrNoGroup
	}
	log, stored, rows, member := r.List(1), r.Str(2), r.List(3), r.List(5)
	head := stream.DecodeCursor(q.stream, log, 0)
	v := &view{
		checkpoint: newCheckpoint(decodeHeader(q.stream, head.GetEpoch(), stored), log.Uint(3)),
		name:       q.stream, storedHeader: stored, head: head, bytes: int(log.Int(4)), safe: log.Uint(5), oldest: log.Uint(6), forgot: log.Int(7) == 1,
		joined: member.Uint(0), removed: member.Uint(1), joinedAt: member.Int(2), record: decodeMark(member.Str(3)), mutes: member.Str(4) != "",
	}
	for i, field := range q.fields {
		v.addRow(field, rows.Str(i))
	}
	for i, entry := range r.Strings(4) {
		v.entries = append(v.entries, stream.DecodeEntry(q.stream, head.GetEpoch(), max(v.asOf.GetSeq(), v.floor)+1+uint64(i), entry))
	}
	return v, nil
}

// pendingEvent is an event to append, and where to put the update that results.
type pendingEvent struct {
	event    *protocol.Event
	appended *stream.Update
}

// failAt returns the argument of lua/commit.lua that says which limits refuse an event. A full Redis takes all but a setting for a
// conversation that the user does not have yet, since anyone can name those. A full backlog still takes a new block or a recall.
func (v *view) failAt(event *protocol.Event) (limits string) {
	ref, _ := NewRef(v.owner, event.GetConversation())
	if event.GetSettings() != nil && v.addsPeer(ref) {
		limits = "memory "
	}
	if event.GetAmendment() == nil && (!event.GetSettings().GetBlocked() || decodeRow(v.stored[ref.field()]).has(blocked)) {
		limits += "backlog"
	}
	return limits
}

// save stores a view's changes if it has any, and appends the event if there is one.
func (s *Store) save(ctx context.Context, v *view, e *pendingEvent) error {
	if !v.unsaved && e == nil {
		return nil
	}
	script, failAt := s.commit, ""
	if e != nil {
		failAt = v.failAt(e.event)
	}
	writes := v.takeWrites()
	next := v.encode()
	args := append(stream.Position(v.asOf), v.storedHeader, next, v.owner == "" || v.configured > 0)
	if e == nil {
		args = append(args, "", "", "", "")
	} else {
		tag, atEvent := stream.NewTag(), v.header
		if e.event.GetAmendment() == nil { // An amendment takes effect when it is folded.
			atEvent.asOf = &protocol.Cursor{Epoch: v.asOf.GetEpoch(), Seq: v.asOf.GetSeq() + 1, Tag: stream.DecodeTag(string(tag))}
		}
		args = append(args, tag, stream.NewEventRecord(s.db.Now(), e.event, 0), atEvent.encode(), failAt)
		script = s.commitEvent
	}

	switch r, err := stream.Refusal(script.Run(ctx, s.keys(v.name), append(args, writes...)...)); {
	case err != nil:
		return err
	case r.Str(0) == "conflict":
		return errConflict
	case e != nil:
		*e.appended = stream.DecodeUpdate(v.name, r)
	}
	v.storedHeader, v.unsaved = next, false
	return nil
}
