package archive

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

const (
	// feedRows is how many transactions are read at once.
	feedRows = 64
	// feedBytes is about the most that a page's entries take, and again the messages of its amendments. Together that is within
	// the 4 MiB that a gRPC client accepts.
	feedBytes    = 1 << 20
	feedOverhead = 256
	// FeedPageBytes is about the most that a page has.
	FeedPageBytes = 2 * feedBytes
)

// feedRow is a row of holdfast_feed: what one transaction archived.
type feedRow struct {
	Position, Salt                int64
	Newest                        time.Time
	Streams                       []string
	Branches                      []int32
	Afters, Lasts                 []int64
	DeletedStreams, DeletedEpochs []string
}

const feedColumns = `position, salt, newest, streams, branches, afters, lasts, deleted_streams, deleted_epochs`

// add lists an entry, in the last range if it continues that.
func (f *feedRow) add(name string, branch int32, seq uint64, at time.Time) {
	if last := len(f.Streams) - 1; last >= 0 && f.Streams[last] == name && f.Lasts[last] == int64(seq)-1 {
		f.Lasts[last]++
	} else {
		f.addRange(name, branch, seq-1, seq)
	}
	if at.After(f.Newest) {
		f.Newest = at
	}
}

func (f *feedRow) addRange(name string, branch int32, after, last uint64) {
	f.Streams, f.Branches = append(f.Streams, name), append(f.Branches, branch)
	f.Afters, f.Lasts = append(f.Afters, int64(after)), append(f.Lasts, int64(last))
}

// size returns the number of the row's entries.
func (f *feedRow) size() (n int64) {
	for i := range f.Streams {
		n += f.Lasts[i] - f.Afters[i]
	}
	return n
}

// addKeys adds the keys of the row's entries, without the first skip, until there are limit keys.
func (f *feedRow) addKeys(k *keys, skip int64, limit int) {
	for i, name := range f.Streams {
		skipped := min(skip, f.Lasts[i]-f.Afters[i])
		for seq := f.Afters[i] + skipped + 1; seq <= f.Lasts[i] && len(k.seqs) < limit; seq++ {
			k.add(name, uint64(seq), f.Branches[i])
		}
		skip -= skipped
	}
}

// feedPlace is where a reader is: it has read so many entries of the transaction at a mark, or with all everything of it.
type feedPlace struct {
	Mark
	entries int64
}

const all = -1

func (p feedPlace) token() string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "feed %d %d %d", p.Position, p.Salt, p.entries))
}

func parseToken(token string) (feedPlace, error) {
	p := feedPlace{entries: all}
	text, _ := base64.RawURLEncoding.DecodeString(token)
	_, _ = fmt.Sscanf(string(text), "feed %d %d %d", &p.Position, &p.Salt, &p.entries) // Encoding it again shows any fault.
	if token != "" && (p.token() != token || p.Position < 0 || p.entries < all) {
		return p, status.Error(codes.InvalidArgument, "page_token is not one that the feed gave")
	}
	return p, nil
}

var errFeedLost = status.Error(codes.FailedPrecondition,
	"the archive does not have the place of page_token: it is another one, or was restored from an older backup; start again with an empty token")

// FeedPage is a page of the feed. Its fields are as in backend.ReadFeedResponse.
type FeedPage struct {
	Entries   []*stream.Entry
	Deleted   []*protocol.Cursor
	Next      string
	Truncated bool
}

// Feed reads up to limit entries after a token. It also fails, with a gRPC status error, if the token is not of this archive.
func (s *Store) Feed(ctx context.Context, token string, limit int) (page FeedPage, err error) {
	from, err := parseToken(token)
	if err != nil {
		return FeedPage{}, err
	}
	// Some transactions have no entries, or none any more, and an empty page must mean that there is nothing to read.
	for at, more := from, true; more && len(page.Entries)+len(page.Deleted) == 0; {
		var rows []feedRow
		var dropped int64
		var lost bool
		err := s.scan(ctx, func(ctx context.Context) (err error) {
			if rows, err = s.feedFrom(ctx, at.Position); err != nil {
				return err
			}
			before, found := at, len(rows) > 0 && rows[0].Position == at.Position
			if lost = found && rows[0].Salt != at.Salt; lost {
				return nil
			} else if at, err = s.readFeedRows(ctx, rows, at, limit, &page); err != nil {
				return err
			}
			// This is read last, since retention moves it before it deletes anything.
			err = s.pool.QueryRow(ctx, `SELECT feed_dropped FROM holdfast_archive`).Scan(&dropped)
			lost, more = !found && before.Position > dropped, at != before
			page.Truncated = page.Truncated || token != "" && (before.Position < dropped || before.Position == dropped && before.entries != all)
			if at.Position <= dropped {
				at = feedPlace{Mark{Position: dropped, Salt: at.Salt}, all}
			}
			return err
		})
		if err != nil {
			return FeedPage{}, err
		} else if lost {
			return FeedPage{}, errFeedLost
		}
		page.Next = at.token()
	}
	return page, nil
}

// feedFrom returns the first transactions from a position on, without those that retention has begun to delete.
func (s *Store) feedFrom(ctx context.Context, position int64) ([]feedRow, error) {
	return collect[feedRow](ctx, s.pool, `SELECT `+feedColumns+` FROM holdfast_feed
		WHERE position >= greatest($1, (SELECT feed_dropped + 1 FROM holdfast_archive)) ORDER BY position LIMIT $2`, position, feedRows)
}

// readFeedRows adds to a page what some transactions have after a place, and returns the place after that.
func (s *Store) readFeedRows(ctx context.Context, rows []feedRow, at feedPlace, limit int, page *FeedPage) (feedPlace, error) {
	rows = slices.DeleteFunc(rows, func(row feedRow) bool { return row.Position == at.Position && at.entries == all })
	skip := func(row feedRow) int64 {
		if row.Position == at.Position {
			return min(at.entries, row.size())
		}
		return 0
	}
	var k keys
	for _, row := range rows {
		row.addKeys(&k, skip(row), limit)
	}
	covered, err := s.readKeys(ctx, k, page)
	if err != nil {
		return at, err
	}

	next := at
	for _, row := range rows {
		read := min(skip(row)+covered, row.size())
		covered -= read - skip(row)
		if next = (feedPlace{Mark{row.Position, row.Salt}, read}); read < row.size() {
			break
		}
		next.entries = all
		for i, name := range row.DeletedStreams {
			page.Deleted = append(page.Deleted, &protocol.Cursor{Stream: name, Epoch: row.DeletedEpochs[i]})
		}
	}
	return next, nil
}

// readKeys adds to a page the entries with some keys, as far as they fit, and returns how many of the keys that has covered.
func (s *Store) readKeys(ctx context.Context, k keys, page *FeedPage) (covered int64, _ error) {
	if len(k.seqs) == 0 {
		return 0, nil
	}
	// An entry that has been purged gives a row without bytes.
	rows, err := collect[Row](ctx, s.pool, within(`
		SELECT n, u.stream, coalesce(e.epoch, '') AS epoch, u.seq, u.branch, false AS orphan, e.entry
		FROM unnest($1::text[], $2::bigint[], $3::integer[]) WITH ORDINALITY AS u(stream, seq, branch, n)
		LEFT JOIN holdfast_entries e ON e.stream = u.stream AND e.seq = u.seq AND e.branch = u.branch`, `n`, `$4`, `$5`),
		k.streams, k.seqs, k.branches, feedOverhead, feedBytes)
	if err == nil {
		rows, err = s.fill(ctx, rows, func(stored string) uint64 { return stream.AmendmentOf(stored).GetSeq() }, feedBytes, feedBytes)
	}
	for _, row := range rows {
		if row.Entry != nil {
			page.Entries = append(page.Entries, row.Decode())
		}
	}
	return int64(len(rows)), err
}

// FeedHead returns the feed's newest position.
func (s *Store) FeedHead(ctx context.Context) (position int64, err error) {
	err = s.work(ctx, func(ctx context.Context) error {
		return s.pool.QueryRow(ctx, `SELECT feed_head FROM holdfast_archive`).Scan(&position)
	})
	return position, err
}

// Holds reports whether the archive still has what it had at a mark.
func (s *Store) Holds(ctx context.Context, m Mark) (holds bool, err error) {
	err = s.work(ctx, func(ctx context.Context) error {
		return s.pool.QueryRow(ctx, `SELECT $1 <= feed_dropped OR EXISTS (SELECT FROM holdfast_feed WHERE position = $1 AND salt = $2)
			FROM holdfast_archive`, m.Position, m.Salt).Scan(&holds)
	})
	return holds, err
}

// ChangedAfter returns the streams that the first transactions after a position have changed, and the position of the last of those.
func (s *Store) ChangedAfter(ctx context.Context, position int64) (names []string, last int64, err error) {
	err = s.work(ctx, func(ctx context.Context) error {
		rows, err := s.feedFrom(ctx, position+1)
		for _, row := range rows {
			names, last = append(names, row.Streams...), row.Position
		}
		return err
	})
	slices.Sort(names)
	return slices.Compact(names), last, err
}
