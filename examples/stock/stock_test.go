package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	holdfast "github.com/holdfast-im/holdfast/sdk/go"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// shop is "holdfast dev" on a real Redis, and a database for consumers.
type shop struct {
	t            *testing.T
	stock        string // the example's binary
	gateway, api string
	path         string
	ledger       *ledger
}

func openShop(t *testing.T) *shop {
	s := &shop{t: t, stock: testenv.Build(t, "./examples/stock"), gateway: testenv.FreeAddr(t), api: testenv.FreeAddr(t)}
	testenv.Start(t, testenv.Build(t, "./cmd/holdfast"), "dev", "--listen", s.gateway, "--api-listen", s.api, "--redis", testenv.Redis(t).URL)
	testenv.Eventually(t, "the backend API", func() error {
		conn, err := net.Dial("tcp", s.api)
		if err == nil {
			conn.Close()
		}
		return err
	})
	s.path, s.ledger = tempLedger(t)
	return s
}

func tempLedger(t *testing.T) (string, *ledger) {
	path := filepath.Join(t.TempDir(), "a b?#.db")
	l, err := openLedger(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.db.Close() })
	return path, l
}

func (s *shop) produce(count int) *testenv.Process {
	return testenv.Start(s.t, s.stock, "produce", "-api", "http://"+s.api, "-count", fmt.Sprint(count), "-snapshot-every", "100", "-interval", "0")
}

func (s *shop) finish(producer *testenv.Process) {
	s.t.Helper()
	if code := producer.Wait(); code != 0 {
		s.t.Fatalf("the producer exited with %d", code)
	}
}

func (s *shop) consume() *testenv.Process {
	return testenv.Start(s.t, s.stock, "consume", "-url", "ws://"+s.gateway, "-db", s.path)
}

func (s *shop) awaitLog(p *testenv.Process, text string) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprintf("%q in the consumer's output", text), func() error {
		if !strings.Contains(p.Log(), text) {
			return errors.New("not yet")
		}
		return nil
	})
}

// check returns the database's seq, having made sure that its totals are the right ones for it.
func (s *shop) check() uint64 {
	s.t.Helper()
	seq, got, err := s.ledger.read(s.t.Context())
	if err != nil {
		s.t.Fatal(err)
	}
	if diff := cmp.Diff(totalsAfter(seq), got); diff != "" {
		s.t.Fatalf("totals at #%d (-want +got):\n%s", seq, diff)
	}
	return seq
}

func (s *shop) await(seq uint64) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprint("change ", seq), func() error {
		if got := s.check(); got < seq {
			return fmt.Errorf("the consumer is at %d", got)
		}
		return nil
	})
}

func TestTotalsSurviveRandomKills(t *testing.T) {
	t.Parallel()
	const rounds, perRound = 10, 150
	s, random := openShop(t), rand.New(rand.NewPCG(1, 2))
	first := s.consume() // It takes a cursor now, so that no snapshot spares it a change.
	s.awaitLog(first, "up to date")
	first.Kill()

	var produced uint64
	interrupted := 0
	for range rounds {
		consumer, producer := s.consume(), s.produce(perRound)
		produced += perRound
		s.await(s.check() + 1 + random.Uint64N(perRound/3))
		time.Sleep(time.Duration(random.Int64N(int64(2 * time.Millisecond)))) // Somewhere within a transaction or two.
		consumer.Kill()
		if s.check() < produced {
			interrupted++
		}
		s.finish(producer)
	}
	t.Logf("%d of %d kills found the consumer at work", interrupted, rounds)
	if interrupted == 0 {
		t.Error("no kill found the consumer at work")
	}
	s.consume()
	s.await(produced)
}

func TestNewConsumerStartsFromTheSnapshot(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	s.finish(s.produce(230))
	consumer := s.consume()
	s.awaitLog(consumer, "up to date")
	if seq := s.check(); seq != 230 || !strings.HasPrefix(consumer.Log(), "#200 ") {
		t.Errorf("at #%d after:\n%s", seq, consumer.Log())
	}
}

func TestSecondConsumerIsRefused(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	winner := s.consume()
	s.awaitLog(winner, "up to date")
	loser := s.consume()
	s.awaitLog(loser, "up to date")
	s.finish(s.produce(50))
	s.await(50)

	testenv.Eventually(t, "one of the two to give way", func() error {
		if winner.Exited() {
			winner, loser = loser, winner
		}
		if !loser.Exited() {
			return errors.New("both run")
		}
		return nil
	})
	if code := loser.Wait(); code != 1 || !strings.Contains(loser.Log(), errRaced.Error()) {
		t.Errorf("exit code %d after:\n%s", code, loser.Log())
	}
	s.finish(s.produce(10))
	s.await(60)
}

func TestLedgerCommitsABatchOnlyFromItsCursor(t *testing.T) {
	_, l := tempLedger(t)
	var (
		batch    []holdfast.Update
		previous holdfast.Cursor
	)
	for seq := range uint64(3) {
		at := holdfast.Cursor{Stream: holdfast.Topic(topic), Epoch: "e1", Seq: seq + 1}
		batch = append(batch, holdfast.Update{Cursor: at, Previous: previous, Message: &holdfast.Message{Content: `{"item":"nuts","delta":2}`}})
		previous = at
	}
	testenv.Check(t, l.CommitBatch(t.Context(), batch))
	if err := l.CommitBatch(t.Context(), batch[1:]); !errors.Is(err, errRaced) {
		t.Errorf("a batch from an old cursor: %v", err)
	}
	if seq, got, err := l.read(t.Context()); err != nil || seq != 3 || !cmp.Equal(totals{"nuts": 6}, got) {
		t.Errorf("at #%d with %v: %v", seq, got, err)
	}
}

func TestLedgerAtABegin(t *testing.T) {
	at := func(epoch string, seq uint64) holdfast.Cursor {
		return holdfast.Cursor{Stream: holdfast.Topic(topic), Epoch: epoch, Seq: seq, Tag: 1 << 31}
	}
	before := holdfast.Update{Cursor: at("e1", 5), Begin: &holdfast.Begin{Reason: holdfast.Fresh, Snapshot: []byte(`{"nuts":3}`)}}
	for name, tc := range map[string]struct {
		at      holdfast.Cursor
		begin   holdfast.Begin
		wantSeq uint64
		want    totals
	}{
		"a snapshot replaces the totals":       {at("e1", 90), holdfast.Begin{Reason: holdfast.Trimmed, Snapshot: []byte(`{"bolts":7}`)}, 90, totals{"bolts": 7}},
		"a new epoch starts from nothing":      {at("e2", 0), holdfast.Begin{Reason: holdfast.NewEpoch}, 0, totals{}},
		"a hole without a snapshot is refused": {at("e1", 90), holdfast.Begin{Reason: holdfast.Trimmed, Truncated: true}, 5, totals{"nuts": 3}},
	} {
		t.Run(name, func(t *testing.T) {
			_, l := tempLedger(t)
			if err := l.Commit(t.Context(), before); err != nil {
				t.Fatal(err)
			}
			refusal := l.Commit(t.Context(), holdfast.Update{Cursor: tc.at, Previous: before.Cursor, Begin: &tc.begin})
			seq, got, err := l.read(t.Context())
			if err != nil || seq != tc.wantSeq || !cmp.Equal(tc.want, got) || (refusal == nil) != (seq == tc.at.Seq) {
				t.Errorf("at #%d with %v; commit: %v; read: %v", seq, got, refusal, err)
			}
		})
	}
}
