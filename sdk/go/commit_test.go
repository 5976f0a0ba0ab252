package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
	"github.com/holdfast-im/holdfast/test/rig"
)

// batchStore shows the test each commit, and has the test say how it ends. Its inbox starts at 120.
type batchStore struct {
	store
	t       *testing.T
	commits chan []holdfast.Update
	results chan error
}

func newBatchHarness(t *testing.T) (*harness, *peer, *batchStore) {
	s := &batchStore{t: t, commits: make(chan []holdfast.Update, 1), results: make(chan error, 1)}
	h := newHarness(t, func(h *harness, c *holdfast.Config) {
		withStore(&s.store)(h, c)
		c.Store, c.BufferSize = s, 8<<20
	})
	p := h.online(at(inbox, 120))
	p.begin(at(inbox, 120), resumed)
	return h, p, s
}

func (s *batchStore) Commit(ctx context.Context, u holdfast.Update) error { return s.run(ctx, u) }

func (s *batchStore) CommitBatch(ctx context.Context, updates []holdfast.Update) error {
	if len(updates) < 2 {
		s.t.Errorf("a batch of %d", len(updates))
	}
	return s.run(ctx, updates...)
}

func (s *batchStore) run(ctx context.Context, updates ...holdfast.Update) error {
	s.commits <- updates
	select {
	case err := <-s.results:
		if last := updates[len(updates)-1].Cursor; err == nil {
			s.cursors[last.Stream] = last
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// started checks that the next commit is of the inbox's entries from first to last, and leaves it running.
func (s *batchStore) started(first, last uint64) {
	s.t.Helper()
	updates := receive(s.t, s.commits)
	equal(s.t, [2]uint64{first, last}, [2]uint64{updates[0].Cursor.Seq, first + uint64(len(updates)) - 1})
	for i, u := range updates {
		equal(s.t, cursor(inbox, first+uint64(i)), u.Cursor)
		equal(s.t, cursor(inbox, first+uint64(i)-1), u.Previous)
	}
}

func (s *batchStore) finish(first, last uint64, result error) {
	s.t.Helper()
	s.started(first, last)
	s.results <- result
}

// backlog delivers the entry at seq, and has it committed only once all that write has written waits behind it.
func (s *batchStore) backlog(h *harness, p *peer, seq uint64, write func()) {
	s.t.Helper()
	p.deliver(inbox, seq)
	s.started(seq, seq)
	write()
	h.expectNothing(p)
	s.results <- nil
}

func TestABatchEndsAt256EntriesOrOneMiB(t *testing.T) {
	h, p, s := newBatchHarness(t)
	s.backlog(h, p, 121, func() {
		for seq := range uint64(300) {
			p.deliver(inbox, 122+seq)
		}
	})
	s.finish(122, 377, nil)
	s.finish(378, 421, nil)

	s.backlog(h, p, 422, func() {
		for seq := range uint64(20) {
			p.write(entry(at(inbox, 423+seq), &protocol.MessageCommand{Extra: make([]byte, 60_000)}))
		}
	})
	s.finish(423, 440, nil) // The 18th takes it past 1 MiB.
	s.finish(441, 442, nil)
	p.cut()
	h.online(at(inbox, 442))
}

func TestABatchTakesNoBeginRepeatOrGap(t *testing.T) {
	h, p, s := newBatchHarness(t)
	s.backlog(h, p, 121, func() {
		p.deliver(inbox, 122, 123, 123, 124)
		p.begin(at(inbox, 125), protocol.BeginReason_TRIMMED)
		p.deliver(inbox, 126, 127, 129)
	})
	s.finish(122, 123, nil)
	s.finish(124, 124, nil)
	s.finish(125, 125, nil)
	s.finish(126, 127, nil)
	p.resume(at(inbox, 127))
}

func TestAFailedBatchIsCommittedSinglyAndViewsGetEachEntryOnce(t *testing.T) {
	h, p, s := newBatchHarness(t)
	list := h.openList(p, holdfast.ListOptions{}, listWithBob(120, 1))
	s.backlog(h, p, 121, func() { p.deliver(inbox, 122, 123, 124) })
	refused := errors.New("the store refuses")
	s.finish(122, 124, refused)
	is(t, receive(t, h.streams).Err, refused)
	awaitBadge(t, list, 2)

	p.resume(at(inbox, 121))
	s.backlog(h, p, 122, func() { p.deliver(inbox, 123, 124, 125, 126, 127) })
	s.finish(123, 123, nil)
	s.finish(124, 124, nil)
	s.finish(125, 127, nil)
	awaitBadge(t, list, 8)
	h.expectNothing(p)
}

// syncingStore appends each update to a file, and syncs that once for each commit.
type syncingStore struct {
	file *os.File
	head uint64
	done chan struct{} // closed once the entry at head is committed
}

func (*syncingStore) Cursors(context.Context) ([]holdfast.Cursor, error) { return nil, nil }

func (s *syncingStore) Commit(_ context.Context, u holdfast.Update) error { return s.save(u) }

func (s *syncingStore) save(updates ...holdfast.Update) error {
	var text []byte
	for _, u := range updates {
		text = fmt.Appendln(text, u.Cursor, u.Message)
	}
	_, err := s.file.Write(text)
	if err = errors.Join(err, s.file.Sync()); err == nil && updates[len(updates)-1].Cursor.Seq == s.head {
		close(s.done)
	}
	return holdfast.Permanent(err)
}

type syncingBatchStore struct{ *syncingStore }

func (s syncingBatchStore) CommitBatch(_ context.Context, updates []holdfast.Update) error {
	return s.save(updates...)
}

// BenchmarkBacklog logs in to a real server, and commits an inbox of 1,000 messages to a store that waits for the disk.
func BenchmarkBacklog(b *testing.B) {
	const backlog = 1000
	cluster := rig.New(b)
	api, url := cluster.StateServer().API, cluster.Gateway().URL
	for i := range backlog {
		_, err := api.Send(b.Context(), &backend.SendRequest{Message: &protocol.MessageCommand{
			Uuid: fmt.Sprint(i), SenderId: "bob", ReceiverId: "alice", ConversationType: protocol.ConversationDirect,
			Content: strings.Repeat("a", 100),
		}})
		must(b, err)
	}
	for _, name := range []string{"single", "batch"} {
		b.Run(name, func(b *testing.B) {
			file, err := os.Create(filepath.Join(b.TempDir(), "log"))
			must(b, err)
			defer file.Close()
			for b.Loop() {
				s := &syncingStore{file: file, head: backlog, done: make(chan struct{})}
				cfg := holdfast.Config{URL: url, Token: holdfast.StaticToken(cluster.Token("alice")), Store: s}
				if name == "batch" {
					cfg.Store = syncingBatchStore{s}
				}
				client := holdfast.New(cfg)
				must(b, client.Connect(b.Context()))
				select {
				case <-s.done:
				case <-client.Done():
					b.Fatal(client.Err())
				}
				client.Close()
			}
			b.ReportMetric(float64(b.N*backlog)/b.Elapsed().Seconds(), "entries/s")
		})
	}
}
