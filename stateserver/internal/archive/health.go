package archive

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

// ErrUnavailable means that the archive is needed and cannot be used now. It matches redisx.ErrUnavailable too.
const ErrUnavailable = redisx.UnavailableError("the archive cannot be reached")

// checkTimeout is how long PostgreSQL may take to answer a check, before it counts as down.
const checkTimeout = 2 * time.Second

// health is what the last check found.
type health struct {
	problem string
	refused bool // the problem is one that only a change of configuration cures
	worked  bool // some check has succeeded

	// up ends when a check fails. It is nil while there is a problem.
	up   context.Context //nolint:containedctx // it stands for the time until the next outage
	down context.CancelFunc
}

// refusalError is a reason not to use a database, in words.
type refusalError string

func (e refusalError) Error() string { return string(e) }

// Mark is a position in the feed. The archive no longer holds it once an older backup has been restored.
type Mark struct{ Position, Salt int64 }

// Check finds out whether the archive works, migrates it if need be, and returns the head of its feed. Other calls fail at once while
// the last check has failed. One caller at a time must call it, about every second.
func (s *Store) Check(ctx context.Context) (head Mark, err error) {
	if !s.migrated.Load() {
		err = s.migrate(ctx)
	}
	if err == nil {
		head, err = s.checkRow(ctx)
	}
	if ctx.Err() != nil {
		return Mark{}, ErrUnavailable
	}

	s.record(context.WithoutCancel(ctx), err)
	// Whatever answers after an outage may be another database.
	if s.migrated.Store(err == nil); err != nil {
		s.failures.Inc()
		s.pool.Reset()
		return Mark{}, ErrUnavailable
	}
	return head, nil
}

// record keeps the outcome of a check, and logs a change.
func (s *Store) record(ctx context.Context, err error) {
	before := s.health.Load()
	if before == nil {
		before = &health{}
		defer close(s.checked)
	}
	now := health{worked: before.worked || err == nil}
	switch {
	case err == nil && before.up != nil:
		return
	case err == nil:
		now.up, now.down = context.WithCancel(ctx)
		s.log.Info("the archive is available")
	default:
		if now.problem, now.refused = describe(err); before.problem == "" || now.refused != before.refused {
			s.log.Error("the archive is unavailable", "problem", now.problem)
		}
	}
	if s.health.Store(&now); before.down != nil {
		before.down()
	}
}

// Up reports whether the last check has succeeded.
func (s *Store) Up() bool {
	h := s.health.Load()
	return h != nil && h.problem == ""
}

// Problem says in words why the archive cannot be read or written, or returns "".
func (s *Store) Problem() string {
	switch h, write := s.health.Load(), s.writeProblem.Load(); {
	case h == nil:
		return "PostgreSQL has not answered yet"
	case h.problem == "" && write != nil:
		return *write
	default:
		return h.problem
	}
}

// Misconfigured reports whether the archive has never worked, and either refuses this server or is yet to be tried.
func (s *Store) Misconfigured() bool {
	h := s.health.Load()
	return h == nil || h.refused && !h.worked
}

// failure logs the error of a query, which may be nil, and returns the one that its caller may see.
func (s *Store) failure(err error) error {
	if err == nil {
		return nil
	} else if !errors.Is(err, context.Canceled) {
		s.failures.Inc()
		problem, _ := describe(err)
		s.logFailure.Do(func() { s.log.Warn("calls to the archive are failing", "problem", problem) })
	}
	return ErrUnavailable
}

// describe names the cause of an error, and reports whether it is a refusal. It leaves out an error's detail, which may quote a row.
func describe(err error) (problem string, refused bool) {
	if refusal, ok := errors.AsType[refusalError](err); ok {
		return string(refusal), true
	}
	e, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case !answered && (strings.Contains(err.Error(), "x509: ") || strings.Contains(err.Error(), "server refused TLS")):
		return "PostgreSQL's TLS is not as the URL asks; check sslmode, the certificate's authority and the host's name: " + oneLine(err), true
	case !answered && (pgconn.Timeout(err) || errors.Is(err, context.DeadlineExceeded)):
		return "PostgreSQL cannot be reached: it does not answer in time", false
	case !answered:
		return "PostgreSQL cannot be reached: " + oneLine(err), false
	case strings.HasPrefix(e.Code, "28"), strings.Contains(e.Message, "authentication failed"): // PgBouncer gives another code.
		return "PostgreSQL refuses the credentials; check the user, the password and sslmode: " + e.Message, true
	case e.Code == "3D000", strings.Contains(e.Message, "no such database"):
		return "PostgreSQL has no such database; create it, or correct the URL: " + e.Message, true
	case e.Code == "42501", e.Code == "3F000":
		return "PostgreSQL's user lacks a right; it must own Holdfast's tables and have CREATE on their schema: " + e.Message, true
	case e.Code == "42704", e.Code == "22023", strings.Contains(e.Message, "unsupported startup parameter"):
		return "PostgreSQL refuses a parameter of the URL; remove it: " + e.Message, true
	case e.Code == "25006":
		return "PostgreSQL is read-only; connect to the primary: " + e.Message, true
	case e.Code == "53100":
		return "PostgreSQL's disk is full; give it more, or set --archive-ttl: " + e.Message, false
	default:
		return "PostgreSQL fails: " + e.Message + " (SQLSTATE " + e.Code + ")", false
	}
}

// oneLine joins the lines of an error, of which pgx gives one for each address that it has tried.
func oneLine(err error) string { return strings.Join(strings.Fields(err.Error()), " ") }
