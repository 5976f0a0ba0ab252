package conversation

import (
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
	storedHeader string // empty if the stream has no checkpoint
	unsaved      bool   // entries have been folded since
	head         *protocol.Cursor
	bytes        int    // of the log
	safe         uint64 // as in stream/lua/lib/stream.lua

	// These are of the query's member.
	joined, removed uint64 // the seqs of their joining, and of their removal or 0
	joinedAt        int64  // about when that was, in Unix ms
	record          mark
}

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
			return s.save(ctx, v, nil)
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
	var goal *protocol.Cursor
	small := true
	for conflicts := 0; conflicts < maxConflicts; {
		v, err := s.loadAndFold(ctx, q, small)
		if errors.Is(err, errLarge) {
			if small = false; !locked { // Only one of the calls that find a long way to go need go it.
				unlock, err := s.locks.lock(ctx, q.stream)
				if err != nil {
					return nil, err
				}
				defer unlock()
			}
			continue
		}
		if err == nil {
			if goal.GetEpoch() != v.head.GetEpoch() || goal.GetSeq() > v.head.GetSeq() {
				goal = v.head
			}
			if v.asOf.GetSeq() < max(goal.GetSeq(), v.joined) {
				err = s.save(ctx, v, nil)
			} else if err = finish(v); err == nil {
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

// loadAndFold loads a view, and folds the next page of entries into it.
func (s *Store) loadAndFold(ctx context.Context, q query, small bool) (*view, error) {
	var r redisx.Reply
	var err error
	if keys := s.keys(q.stream); small {
		r, err = stream.ReadSmall(ctx, s.load, keys, q.args(stream.SmallReplyBytes, true))
	} else {
		r, err = runRead(ctx, stream.MaxPageBytes, s.load, keys, q.args(stream.MaxPageBytes, false))
	}
	v, err := decodeView(q, r, err)
	if err != nil {
		return nil, err
	}

	var steps []step
	var missing []string
	after, entries := r.Uint(8), r.List(9)
	for i := range entries {
		e := stream.DecodeEntry(q.stream, v.head.GetEpoch(), after+1+uint64(i), entries.Str(i))
		if st := v.stepOf(e); st.apply != nil {
			if steps = append(steps, st); v.rows[st.field] == nil {
				missing = append(missing, st.field)
			}
		}
		v.asOf, v.unsaved = e.Cursor, true
	}
	if after == v.head.GetSeq() && v.asOf.GetSeq() < after { // All that was not folded has expired.
		v.asOf, v.unsaved = v.head, true
	}
	slices.Sort(missing)
	if err := s.loadRows(ctx, v, slices.Compact(missing)); err != nil {
		return nil, err
	}
	for _, st := range steps {
		st.apply(v.rows[st.field])
	}
	if v.left[q.member] {
		v.record = mark{}
	}
	v.record = v.record.raise(v.members[q.member])
	return v, nil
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

// decodeView reads the outcome of load.lua, but for its entries.
func decodeView(q query, r redisx.Reply, err error) (*view, error) {
	switch r, err = stream.Refusal(r, err); {
	case err != nil:
		return nil, err
	case r.Str(0) == "large":
		return nil, errLarge
	case r.Str(0) == "none" && !isInbox(q.stream):
		return nil, stream.ErrNoGroup
	}
	v := &view{
		checkpoint: newCheckpoint(decodeHeader(q.stream, r.Str(1), r.Str(7)), r.Uint(4)),
		name:       q.stream, storedHeader: r.Str(7), head: stream.DecodeCursor(q.stream, r, 1), bytes: int(r.Int(5)), safe: r.Uint(6),
		joined: r.Uint(11), removed: r.Uint(12), joinedAt: r.Int(13), record: decodeMark(r.Str(14)),
	}
	for i, field := range q.fields {
		v.addRow(field, r.List(10).Str(i))
	}
	return v, nil
}

// pendingEvent is an event to append, and where to put the update that results.
type pendingEvent struct {
	event    *protocol.Event
	appended *stream.Update
}

// save stores a view's changes if it has any, and appends the event if there is one.
func (s *Store) save(ctx context.Context, v *view, e *pendingEvent) error {
	if !v.unsaved && e == nil {
		return nil
	}
	writes := v.takeWrites()
	next := v.header.encode()
	args := append(stream.Position(v.asOf), v.storedHeader, next, v.owner == "" || v.configured > 0)
	if e == nil {
		args = append(args, "", "", "")
	} else {
		tag, atEvent := stream.NewTag(), v.header
		if e.event.GetAmendment() == nil { // An amendment takes effect when it is folded.
			atEvent.asOf = &protocol.Cursor{Epoch: v.asOf.GetEpoch(), Seq: v.asOf.GetSeq() + 1, Tag: stream.DecodeTag(string(tag))}
		}
		args = append(args, tag, stream.NewEventRecord(s.db.Now(), e.event, 0), atEvent.encode())
	}

	switch r, err := s.commit.Run(ctx, s.keys(v.name), append(args, writes...)...); {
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

// indexOf loads a conversation's index from its newest end, until there is enough of it or no more is kept.
func (s *Store) indexOf(ctx context.Context, v *view, field string, enough func(index) bool) (index, error) {
	r := v.rows[field]
	x := index{items: slices.Concat(v.chunks[field], r.recent)}
	x.earlier = r.count - uint64(len(x.items))
	for chunks := 4; x.earlier > 0 && !enough(x); chunks = min(4*chunks, maxChunksRead) {
		from, to := chunksUpTo(field, x.items[0].seq-1)
		reply, err := runRead(ctx, chunks*chunkBytes, s.index, s.keys(v.name), []any{from, to, chunks})
		if err != nil {
			return index{}, err
		}
		var older []item
		for _, member := range slices.Backward(reply.Strings(0)) {
			older = append(older, decodeChunk(field, member)...)
		}
		x = index{append(older, x.items...), x.earlier - min(x.earlier, uint64(len(older)))}
		if len(reply.List(0)) < chunks {
			break
		}
	}
	return x, nil
}

const (
	chunkBytes    = 256 // about
	maxChunksRead = stream.MaxPageBytes / chunkBytes / 2
)

// runRead runs a script within the budget for reads, in the pipeline that suits the expected size of its reply.
func runRead(ctx context.Context, expected int, script *redisx.Script, keys []string, args []any) (redisx.Reply, error) {
	if expected <= stream.SmallReplyBytes {
		return stream.ReadSmall(ctx, script, keys, args)
	}
	return stream.ReadLarge(ctx, nil, expected, script, keys, args, func(r redisx.Reply) (redisx.Reply, error) { return r, nil })
}
