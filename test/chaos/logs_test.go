package chaos

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/test/chaos/check"
)

// readPage reads the entries after a seq. A seq beyond the head, as after a rewind, gives an empty page.
func readPage(ctx context.Context, api backend.BackendClient, stream string, after uint64) (*backend.ReadStreamResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	page, err := api.ReadStream(ctx, &backend.ReadStreamRequest{Stream: stream, AfterSeq: after, Limit: 500})
	if status.Code(err) == codes.OutOfRange {
		return nil, nil
	}
	return page, err
}

// extendLog reads a stream to its head. Each page starts with the last entry that the log has. If the store has gone
// back in time and lacks that entry, it reads from further back, until a page overlaps the log.
func extendLog(ctx context.Context, api backend.BackendClient, stream string, log *check.Log) error {
	for overlap := uint64(1); ; {
		head := log.Head().GetSeq()
		after := head - min(head, overlap)
		page, err := readPage(ctx, api, stream, after)
		switch {
		case err != nil:
			return err
		case log.Add(page.GetEntries()):
			if overlap = 1; !page.GetMore() {
				return nil
			}
		case page.GetTruncated():
			return fmt.Errorf("%s was trimmed past %d before that was read", stream, after)
		case after == 0 && head == 0:
			return nil // It has no entry yet.
		case after == 0:
			return fmt.Errorf("%s has lost all of its entries", stream)
		default:
			overlap *= 2
		}
	}
}

// readStored returns all that the store has of a stream.
func readStored(ctx context.Context, api backend.BackendClient, stream string) (all []*backend.HistoryEntry, _ error) {
	for after := uint64(0); ; after = all[len(all)-1].GetCursor().GetSeq() {
		page, err := readPage(ctx, api, stream, after)
		if all = append(all, page.GetEntries()...); err != nil || !page.GetMore() {
			return all, err
		}
	}
}
