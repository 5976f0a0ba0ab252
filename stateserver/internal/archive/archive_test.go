package archive

import (
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestURLs(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://u:s3cret@db/chat":                              "",
		"postgresql://u:s3cret%2F%40@db:6432/chat?sslmode=require": "",
		" postgres://u:s3cret@db1,db2/chat?pool_max_conns=20\r\n":  "",
		"host=db user=u password=s3cret dbname=chat":               "",
		"postgres://u:s3cret/x@db/chat":                            "percent-encode",
		"postgres://u:1/s3cret@db/chat":                            "percent-encode",
		"postgres://u:s3cret@db/chat?sslrootcert=archive.go":       "in PEM",
		"db:5432":                  "postgres://USER",
		"mysql://u:s3cret@db/chat": "postgres://USER",
		"jdbc:postgresql://db/chat?password=s3cret":            "postgres://USER",
		"postgres://u:s3cret@db/chat?sslmode=on":               "sslmode that is not",
		"postgres://u:s3cret@db/chat?sslrootcert=/missing.crt": "/missing.crt",
		"postgres://db/chat?description_cache_capacity=0":      "below 1",
		"postgres://u:s3cret@db/chat?pool_max_conns=2":         "pool_max_conns below 7",
	} {
		_, err := parseURL(url)
		if text := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(text, want) || strings.Contains(text, "s3cret") {
			t.Errorf("%q: got %v, want %q and no password", url, err, want)
		}
	}
}

func TestSchemaVersionIsThatOfTheLastMigration(t *testing.T) {
	names, err := fs.Glob(migrations, "migrations/*")
	testenv.Check(t, err)
	if last := names[len(names)-1]; len(names) != schemaVersion || !strings.HasPrefix(last, fmt.Sprintf("migrations/%03d_", schemaVersion)) {
		t.Errorf("the version is %d, and the migrations are %v", schemaVersion, names)
	}
}

func open(t *testing.T, url string) *Store {
	s, err := Open(Config{URL: func() string { return url }, Name: "test", Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
	testenv.Check(t, err)
	t.Cleanup(s.Close)
	return s
}

func TestRefusalsNameTheirCause(t *testing.T) {
	t.Parallel()
	postgres := testenv.Postgres(t)
	postgres.Exec(`CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0`)
	withOption := func(option string) string {
		u, err := url.Parse(postgres.URL)
		testenv.Check(t, err)
		u.RawQuery = strings.TrimPrefix(u.RawQuery+"&"+option, "&")
		return u.String()
	}
	for option, want := range map[string]string{
		"keepalives=1": "", "schema=public": `parameter "schema"`, "search_path=missing": "search_path", "dbname=latin": "LATIN1",
	} {
		s := open(t, withOption(option))
		_, _ = s.Check(t.Context())
		if got := s.Problem(); !strings.Contains(got, want) || s.Misconfigured() != (want != "") || s.Up() != (want == "") {
			t.Errorf("%s: the problem is %q, want %q and a refusal", option, got, want)
		}
	}
}

func TestServersMigrateAtOnce(t *testing.T) {
	t.Parallel()
	postgres := testenv.Postgres(t)
	var starts errgroup.Group
	for range 4 {
		s := open(t, postgres.URL)
		starts.Go(func() error { return s.migrate(t.Context()) })
	}
	testenv.Check(t, starts.Wait())
	if applied := postgres.Value(`SELECT count(*) FROM holdfast_migrations WHERE version_id = 1`); applied != int64(1) {
		t.Errorf("the migration was applied %v times", applied)
	}
}

func TestFeedHasATransactionThatBeganFirstAndCommittedLast(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), open(t, testenv.Postgres(t).URL)
	_, err := s.Check(ctx)
	testenv.Check(t, err)
	begin := func(name string) (commit func()) {
		tx, err := s.Begin(ctx, []string{name}, true)
		testenv.Check(t, err)
		changes := []*Change{{Stream: Stream{Name: name, Epoch: "e", Head: 1, Version: 1}, Entries: []stream.Stored{{Seq: 1, Entry: "any bytes \x00\xff"}}}}
		testenv.Check(t, tx.Write(ctx, changes))
		return func() { testenv.Check(t, tx.Commit(ctx, changes)) }
	}
	token := ""
	expect := func(want string) {
		t.Helper()
		page, err := s.Feed(ctx, token, 10)
		testenv.Check(t, err)
		got := strings.Join(column(page.Entries, func(e *stream.Entry) string { return e.Cursor.GetStream() }), " ")
		if token = page.Next; got != want || token == "" {
			t.Errorf("got %q and the token %q, want %q", got, token, want)
		}
	}

	commitSlow, commitQuick := begin("topic:slow"), begin("topic:quick")
	expect("")
	commitQuick()
	expect("topic:quick")
	commitSlow()
	expect("topic:slow")
	expect("")

	for token, want := range map[string]codes.Code{
		"x":                                codes.InvalidArgument,
		token + "A":                        codes.InvalidArgument,
		feedPlace{Mark{3, 0}, all}.token(): codes.FailedPrecondition,
		feedPlace{Mark{2, 0}, all}.token(): codes.FailedPrecondition,
	} {
		if _, err := s.Feed(ctx, token, 1); status.Code(err) != want {
			t.Errorf("token %q: got %v, want %v", token, err, want)
		}
	}
}

// The planner takes a stream to be of average length, and a peer to be as common in it as elsewhere.
func TestPagesOfALongStreamReadOnlyTheirOwnRows(t *testing.T) {
	t.Parallel()
	// The arguments are the first and the last stream, their length, and the number of peers.
	const fill = `INSERT INTO holdfast_entries (stream, epoch, seq, branch, stored_at, revision, recalled, party, digest, entry)
		SELECT 'user:' || s, 'e' || s, seq, 1, now(), 0, false, 'peer' || seq % $4, int8send(seq), 'x'
		FROM generate_series($1::bigint, $2) AS s, generate_series(1::bigint, $3) AS seq`
	postgres := testenv.Postgres(t)
	ctx, s := t.Context(), open(t, postgres.URL)
	_, err := s.Check(ctx)
	testenv.Check(t, err)
	for known, analysed := range map[string][]any{
		"short streams":      {1, 2000, 5, 50},
		"single messages":    {1, 10_000, 1, 50},
		"a very common peer": {1, 2000, 5, 2},
		"long streams":       {1, 4, 5000, 2},
	} {
		postgres.Exec(`TRUNCATE holdfast_entries`)
		postgres.Exec(fill, analysed...)
		postgres.Exec(`ANALYZE holdfast_entries`)
		postgres.Exec(fill, 0, 0, 5000, 50)

		for name, q := range map[string]stream.Query{
			"history":                 {Backwards: true, Bytes: 1 << 20},
			"replay":                  {Bytes: 1 << 20},
			"some seqs":               {Seqs: []uint64{451, 401, 351, 301, 251, 201, 151, 101, 51, 1}, Bytes: 1 << 20},
			"a group":                 {Messages: true, Backwards: true},
			"a conversation":          {Party: new("peer1"), Backwards: true},
			"a conversation, forward": {Party: new("peer1")},
			"one message":             {Party: new("peer1"), Digest: []byte{0, 0, 0, 0, 0, 0, 0, 1}, Backwards: true},
		} {
			q.Stream, q.Epoch, q.Last, q.Limit = "user:0", "e0", 5000, 10
			sql, args := selectEntries(q)
			lines, err := collect[struct{ Line string }](ctx, s.pool, `EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF) `+sql, args...)
			testenv.Check(t, err)
			if plan := fmt.Sprint(lines); regexp.MustCompile(`rows=(\d{3}|[2-9]\d)|Removed by`).MatchString(plan) {
				t.Errorf("when the planner knows of %s, %s reads more than its page: %s", known, name, plan)
			}
		}
	}
}
