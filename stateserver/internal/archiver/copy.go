package archiver

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

const (
	// batchStreams is how many streams one transaction copies.
	batchStreams = 128
	// A batch first reads this much of each stream, which is all that most have. It then reads whole pages, of so many streams at a time.
	firstPageBytes, pagedStreams = 16 << 10, 16
	// heldBytes is about how much of a batch is held in memory before it is written.
	heldBytes = 4 << 20
)

// copyDue copies the streams whose turn it is.
func (a *Archiver) copyDue(ctx context.Context) {
	if !a.archive.Up() {
		return
	}
	for names := range slices.Chunk(a.queue.due(time.Now()), batchStreams) {
		if _, err := a.copy(ctx, names, false); errors.Is(err, archive.ErrUnavailable) {
			return
		}
	}
}

// copy archives all that some distinct streams have, and repairs those that are behind the archive. It returns the changes that
// succeeded, and queues the others. Unless wait is true, a stream that another StateServer is copying fails.
func (a *Archiver) copy(ctx context.Context, names []string, wait bool) (done []*change, failure error) {
	began := a.queue.now()
	changes, failure := a.copyBatch(ctx, names, wait)
	done = slices.DeleteFunc(slices.Clone(changes), func(c *change) bool { return c.err != nil })
	handle(changes, errDropped, comparisons, func(c *change) error { return a.Restore(ctx, c.Name) })
	handle(changes, errDiverged, 1, func(c *change) error { return a.adoptRedis(ctx, c.Name) }) // Each takes a connection.
	outcomes := map[string]error{}
	for _, c := range changes {
		outcomes[c.Name] = c.err
	}
	for _, name := range names {
		err, tried := outcomes[name]
		if !tried {
			err = errLocked
		}
		if err == nil || errors.Is(err, errAbsent) {
			a.queue.copied(name, began)
			continue
		}
		a.queue.failed(name)
		if errors.Is(err, errBehind) || errors.Is(err, errDropped) {
			err = stream.ErrReplaced
		}
		failure = redisx.PreferRetryable(failure, err)
	}
	return done, failure
}

// handle replaces one error of some changes with what a function makes of each, so many at a time.
func handle(changes []*change, err error, atOnce int, do func(*change) error) {
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	for _, c := range changes {
		if errors.Is(c.err, err) {
			calls.Go(func() error {
				c.err = do(c)
				return nil
			})
		}
	}
	_ = calls.Wait() // Each change has its own error.
}

// copyBatch is one transaction. If it fails as a whole, it returns no changes.
func (a *Archiver) copyBatch(ctx context.Context, names []string, wait bool) ([]*change, error) {
	tx, err := a.archive.Begin(ctx, names, wait)
	if err != nil {
		return nil, err
	}
	defer tx.Close(ctx)
	ctx = archive.AsHolder(ctx)
	changes := make([]*change, len(tx.Streams))
	for i, row := range tx.Streams {
		changes[i] = newChange(row)
	}
	if err := a.read(ctx, tx, changes); err != nil {
		return nil, err
	}
	handle(changes, errBehind, comparisons, func(c *change) error { return a.dropIfCovered(ctx, c.before) })
	if err := a.commit(ctx, tx, changes); err != nil {
		return nil, err
	}
	return changes, nil
}

// readPage reads the next page of each change, and returns their size.
func (a *Archiver) readPage(ctx context.Context, changes []*change, budget int, parts []string) (bytes int) {
	calls := make([]*redisx.Call, len(changes))
	for i, c := range changes {
		calls[i] = a.scripts.copy.Start(ctx, a.keys(c.Name, parts), c.args(budget)...)
	}
	for i, c := range changes {
		bytes += c.add(calls[i].Wait())
	}
	return bytes
}

// read reads changes until each is complete or has failed. A stream's backlog is in one transaction, however long it is, since its
// fields are only right for its last entry.
func (a *Archiver) read(ctx context.Context, tx *archive.Tx, changes []*change) error {
	held := a.readPage(ctx, changes, firstPageBytes, nil)
	for {
		unfinished := slices.DeleteFunc(slices.Clone(changes), func(c *change) bool { return c.complete || c.err != nil })
		if len(unfinished) == 0 {
			break
		}
		if held += a.readPage(ctx, unfinished[:min(len(unfinished), pagedStreams)], stream.MaxPageBytes, copiedParts); held < heldBytes {
			continue
		}
		var partial []*archive.Change
		for _, c := range changes {
			if c.err == nil && len(c.Entries)+len(c.Fields)+len(c.Rewritten) > 0 {
				c.written, partial = true, append(partial, &c.Change)
			}
		}
		if err := tx.Write(ctx, partial); err != nil {
			return err
		}
		held = 0
	}

	for _, c := range changes {
		if c.err == nil && len(c.unjournaled) > 0 {
			// This can take long and read much, so each stream's is written at once.
			if c.err = tx.While(ctx, func() error { return a.readUnjournaled(ctx, c) }); c.err == nil {
				c.written = true
				if err := tx.Write(ctx, []*archive.Change{&c.Change}); err != nil {
					return err
				}
			}
		}
		if c.err != nil && c.written {
			return stream.ErrReplaced
		}
	}
	return nil
}

// readUnjournaled adds the messages that a change's amendments refer to, if the journal has not given them.
func (a *Archiver) readUnjournaled(ctx context.Context, c *change) error {
	for seq, amendment := range c.unjournaled {
		e, err := a.stores.Streams.EntryAt(ctx, &protocol.Cursor{Stream: c.Name, Epoch: c.Epoch, Seq: seq})
		m := e.Message()
		if err != nil {
			return err
		} else if m == nil {
			continue
		} else if amendment.GetRecall() { // Redis may have trimmed the tombstone, and this is then the archive's text.
			conversation.Recall(m)
			m.Revision = amendment.GetRevision()
		}
		c.Rewritten = append(c.Rewritten, stream.Stored{Seq: seq, Entry: string(e.StoredWith(m))})
	}
	return nil
}

// commit writes the complete changes, and then tells Redis of them.
func (a *Archiver) commit(ctx context.Context, tx *archive.Tx, changes []*change) error {
	complete := slices.DeleteFunc(slices.Clone(changes), func(c *change) bool { return c.err != nil })
	var kept []*archive.Change
	for _, c := range complete {
		if c.worthKeeping() {
			kept = append(kept, &c.Change)
		}
	}
	if err := tx.Commit(ctx, kept); err != nil {
		return err
	}

	calls := make([]*redisx.Call, len(complete))
	for i, c := range complete {
		calls[i] = a.scripts.copied.Start(ctx, a.keys(c.Name, []string{stream.KeyRewritten}),
			c.Epoch, c.Head, c.Version, c.Floor, c.Gap, c.added > 0, c.forced, isTopic(c.Name))
		a.metrics.entries.Add(float64(c.added))
		if c.missed > 0 {
			a.metrics.missed.Add(float64(c.missed))
			a.log.Warn("entries left Redis before they were archived", "stream", c.Name, "count", c.missed)
		}
	}
	for i, c := range complete {
		var r redisx.Reply
		if r, c.err = calls[i].Wait(); r.Str(0) == "behind" {
			c.err = errBehind
		}
	}
	return nil
}
