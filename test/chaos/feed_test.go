package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// A feedReader reads the feed as a backend would: each page from any StateServer, and again after a failure.
type feedReader struct {
	*archiveRecord
	feed  *check.Feed
	token string
	heads map[string]uint64 // the seq of the last entry of each stream
	final bool              // It reads at the end, when nothing excuses a recalled text.
	stop  func()
}

// followFeed reads the feed until finish.
func followFeed(record *archiveRecord) *feedReader {
	f := &feedReader{archiveRecord: record, feed: &record.Feed, heads: map[string]uint64{}}
	ctx, cancel := context.WithCancel(record.top.t.Context())
	var reader sync.WaitGroup
	reader.Go(func() {
		for testenv.Sleep(ctx, tick/2) {
			_ = f.catchUp(ctx) // Faults make it fail. A failure that lasts is reported at the end.
		}
	})
	f.stop = func() { cancel(); reader.Wait() }
	record.top.t.Cleanup(f.stop)
	return f
}

// catchUp reads pages of random sizes until one is empty.
func (f *feedReader) catchUp(ctx context.Context) error {
	for {
		call, cancel := context.WithTimeout(ctx, probeTimeout)
		asked := f.top.now()
		page, err := f.top.anyAPI().ReadFeed(call, &backend.ReadFeedRequest{PageToken: f.token, Limit: 1 << rand.IntN(11)})
		cancel()
		if err != nil {
			f.noteFailure("ReadFeed", err)
			return err
		}
		f.token, f.feed.Truncated = page.GetNextPageToken(), f.feed.Truncated || page.GetTruncated()
		for _, e := range f.events("ReadFeed", asked, page.GetEntries()) {
			f.feed.Entries, f.heads[e.Stream] = append(f.feed.Entries, e), e.At.Seq
		}
		for _, deleted := range page.GetDeleted() {
			f.feed.Deleted = append(f.feed.Deleted, deleted.GetStream())
		}
		if len(page.GetEntries())+len(page.GetDeleted()) == 0 {
			return nil
		}
	}
}

// events converts the answer to a call, and records each message in it that a trial recalls as a probe.
func (f *feedReader) events(call string, asked time.Duration, entries []*backend.HistoryEntry) (events []check.Event) {
	span := check.Span{From: asked, To: f.top.now()}
	for _, entry := range entries {
		e := check.Event{Kind: check.Delivery, Time: span.To, Stream: intern(entry.GetCursor().GetStream()), At: position(entry.GetCursor())}
		ok := true
		switch content := entry.GetContent().(type) {
		case *backend.HistoryEntry_Message:
			e.Content, ok = messageContent(content.Message)
		case *backend.HistoryEntry_Membership:
			e.Content = changeContent(content.Membership)
		case *backend.HistoryEntry_Event:
			e.Content = anEvent
		default:
			ok = false
		}
		if !ok {
			f.noteGarbage("%s gave %v", call, entry)
		}
		events = append(events, e)

		if m := secretIn(entry); m != nil {
			right := check.Right{Kind: check.Recall, User: m.GetSenderId(), Object: secretUUID}
			by := fmt.Sprint(call, " of ", e.Stream, " ", e.At)
			f.locked(func() {
				f.Probes = append(f.Probes, check.Probe{Right: right, Span: span, By: by, Allowed: check.HasText(m), Final: f.final})
			})
		}
	}
	return events
}

// finish reads the given streams and all those of the feed, and then the whole feed again. A server may still be
// completing a write whose caller has gone. So it starts over until the streams end where the feed does, for up to
// settleLimit.
func (f *feedReader) finish(streams []string) {
	t := f.top.t
	f.stop()
	f.final = true
	for _, stream := range streams {
		if _, fed := f.heads[stream]; !fed {
			f.heads[stream] = 0
		}
	}
	for deadline, agreed := time.Now().Add(settleLimit), false; !agreed && time.Now().Before(deadline); {
		f.top.cluster.AwaitArchived()
		testenv.Eventually(t, "the feed to be read", func() error { return f.catchUp(t.Context()) })
		testenv.Eventually(t, "every stream to be read", f.readStreams)

		f.Reread = check.Feed{}
		again := &feedReader{archiveRecord: f.archiveRecord, feed: &f.Reread, heads: map[string]uint64{}, final: true}
		testenv.Eventually(t, "the feed to be read again", func() error { return again.catchUp(t.Context()) })

		before := len(f.feed.Entries)
		testenv.Eventually(t, "the feed to be read", func() error { return f.catchUp(t.Context()) })
		agreed = len(f.feed.Entries) == before
		for stream, entries := range f.Stored {
			agreed = agreed && uint64(len(entries)) <= f.heads[stream]
		}
	}
}

func (f *feedReader) readStreams() error {
	f.Stored = map[string][]check.Event{}
	for stream := range f.heads {
		asked := f.top.now()
		entries, err := readStored(f.top.t.Context(), f.top.anyAPI(), stream)
		if kind, _, _ := protocol.ParseStream(stream); kind == protocol.KindGroup && status.Code(err) == codes.NotFound {
			continue
		} else if err != nil {
			return fmt.Errorf("%s: %w", stream, err)
		}
		f.Stored[stream] = f.events("ReadStream", asked, entries)
	}
	return nil
}
