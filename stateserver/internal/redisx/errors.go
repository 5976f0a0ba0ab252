package redisx

import (
	"errors"
	"io"
	"log/slog"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Errors that callers branch on.
var (
	ErrUnavailable = status.Error(codes.Unavailable, "the message store cannot be reached")
	ErrFull        = status.Error(codes.ResourceExhausted, "the message store is full")
	ErrScript      = status.Error(codes.Internal, "the message store could not run the command; the StateServer's log has the cause")
)

var errNoScan = status.Error(codes.Internal, "Redis does not let this user run SCAN; add +scan to its access rules")

// UnavailableError is an error that matches [ErrUnavailable], and has a message of its own.
type UnavailableError string

// Is makes [errors.Is] take e for [ErrUnavailable].
func (UnavailableError) Is(target error) bool { return errors.Is(ErrUnavailable, target) }
func (e UnavailableError) Error() string      { return e.GRPCStatus().Err().Error() }

// GRPCStatus makes e a gRPC status error.
func (e UnavailableError) GRPCStatus() *status.Status {
	return status.New(codes.Unavailable, string(e))
}

// failures counts and logs the calls that fail. Faults in scripts have their own limit, so that an outage hides none.
type failures struct {
	log       *slog.Logger
	logOutage rate.Sometimes
	logScript *rate.Limiter
	count     *prometheus.CounterVec

	now         func() time.Time
	uncertainAt atomic.Int64 // Unix ms
}

func newFailures(cfg Config) *failures {
	count := promauto.With(cfg.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "holdfast_stateserver_redis_errors_total",
		Help: "Redis calls that failed, because Redis was full or unavailable, too few replicas confirmed them, or their script raised an error.",
	}, []string{"reason"})
	for _, reason := range []string{"full", "unavailable", "unconfirmed", "script"} {
		count.WithLabelValues(reason)
	}
	return &failures{
		log: cfg.Logger, logOutage: rate.Sometimes{Interval: 10 * time.Second}, logScript: rate.NewLimiter(rate.Every(time.Second), 10),
		count: count, now: cfg.Now,
	}
}

// UncertainAt returns when a caller was last left without knowing what its call has written.
func (db *DB) UncertainAt() time.Time { return time.UnixMilli(db.failures.uncertainAt.Load()) }

func (f *failures) noteUncertain() { f.uncertainAt.Store(f.now().UnixMilli()) }

// fail ends a call with the error that its caller may see.
func (f *failures) fail(c *Call, cause error) {
	defer close(c.done)
	var reason string
	switch {
	case errors.Is(cause, errUnconfirmed):
		c.err, reason = UnavailableError("too few replicas of the message store have confirmed the write"), "unconfirmed"
	case isFull(cause):
		c.err, reason = ErrFull, "full"
	case isScriptError(cause):
		c.err, reason = ErrScript, "script"
	default:
		c.err, reason = ErrUnavailable, "unavailable"
	}
	if reason != "full" {
		f.noteUncertain()
	}
	if c.backedSlot != "" && c.script.durable {
		c.script.db.Backing.Written(c.backedSlot)
	}
	f.count.WithLabelValues(reason).Inc()
	if reason != "script" {
		f.logOutage.Do(func() { f.log.Warn("Redis calls are failing", "error", describe(cause)) })
	} else if f.logScript.Allow() {
		f.log.Error("a Redis script raised an error", "script", c.script.Name, "key", c.key, "error", describe(cause))
	}
}

// isFull reports whether Redis is out of memory. Redis 6 wraps the errors of scripts, hence the second test.
func isFull(err error) bool {
	return redis.IsOOMError(err) || strings.Contains(err.Error(), "OOM command not allowed")
}

func isClosedByPeer(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

var (
	// raisedByScript matches the errors of scripts: every version of Redis names the place at which one failed.
	raisedByScript = regexp.MustCompile(`user_script|^WRONGTYPE |Error compiling script`)
	// serverState matches errors that also come through a script, but are about the state of the server.
	serverState = regexp.MustCompile(`\b(READONLY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|LOADING|MISCONF|NOREPLICAS)\b|` +
		`Script killed|non local key|cluster is down`)
)

// isScriptError reports whether a script failed in a way that will recur: by a bug, damaged data or a forbidden
// command.
func isScriptError(err error) bool {
	return raisedByScript.MatchString(err.Error()) && !serverState.MatchString(err.Error())
}

// describe returns an error's text without the arguments, which Redis quotes if it does not know a command.
func describe(err error) string {
	text, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	return text
}
