package archiver

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

const (
	// concurrentFlushes is how many copies run at once for callers that wait.
	concurrentFlushes = 2
	// flushTimeout is how long such a caller waits for one batch.
	flushTimeout = 4 * time.Second
)

// ErrUnconfirmed is the error of [Archiver.Confirm] for a change that is in Redis only. It does not match redisx.ErrUnavailable, so it
// goes to the client at once. Were the gateway to retry, the client's messages would wait behind it.
var ErrUnconfirmed = status.Error(codes.Unavailable, "the change has been made, but is not archived yet and could be lost; repeat it")

// Flush archives all that some distinct streams have now. On a nil Archiver it does nothing.
func (a *Archiver) Flush(ctx context.Context, names ...string) error {
	if a == nil {
		return nil
	}
	for batch := range slices.Chunk(names, batchStreams) {
		if err := a.flushBatch(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (a *Archiver) flushBatch(ctx context.Context, names []string) error {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	if a.flushes.Acquire(ctx, 1) != nil {
		return archive.ErrUnavailable
	}
	defer a.flushes.Release(1)
	_, err := a.copy(ctx, names, true)
	return err
}

// Confirm makes a change that takes a right away, and succeeds only once the archive has it. The change must be safe to repeat, and
// make a durable call to each of its slots even then. On a nil Archiver it only makes the change.
func (a *Archiver) Confirm(ctx context.Context, change func(context.Context) error) error {
	if a == nil {
		return change(ctx)
	} else if !a.archive.Up() {
		return cmp.Or(change(ctx), ErrUnconfirmed)
	}
	withReceipts, receipts := a.stores.DB.WithReceipts(ctx)
	err := change(withReceipts)
	archived := err == nil && a.Flush(ctx, receipts.Slots()...) == nil
	// A flush also succeeds if Redis has lost the change in the meantime. Then it has lost the receipts too.
	if kept, _ := receipts.Redeem(ctx); !archived || !kept {
		return cmp.Or(err, ErrUnconfirmed)
	}
	return nil
}

// Read implements [stream.Archive]. It first archives any amendment of the messages that it might read, so that a reader never gets
// an older revision than Redis has given out.
func (a *Archiver) Read(ctx context.Context, q stream.Query) ([]stream.Stored, error) {
	if q.Bytes > 0 && q.Seqs == nil { // Whoever asks by seq has looked in Redis for each.
		r, err := a.stores.DB.StartCommand(ctx, "hkeys", a.stores.DB.Keys(q.Stream, stream.KeyRewritten)[0]).Wait()
		for i := range r {
			if seq, _ := strconv.ParseUint(r.Str(i), 10, 64); seq <= q.Last {
				err = a.Flush(ctx, q.Stream)
				break
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return a.archive.Read(ctx, q)
}
