// Package command answers what gateways ask. It runs clients' commands through the table of handlers in [New], and
// serves the gateways' own calls, such as Open and Renew. A new command is a handler in a file here and a line there.
//
// It keeps nothing between calls. All that it knows of a connection comes with the call, so any StateServer can serve
// any of them, and serve it again. Once its handlers are registered, a Router is safe for concurrent use.
package command

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/attempt"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/budget"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/messaging"
	"github.com/holdfast-im/holdfast/stateserver/internal/presence"
	"github.com/holdfast-im/holdfast/stateserver/internal/push"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// handlerTimeout is the deadline that an application's code gets.
const handlerTimeout = 8 * time.Second

// Reply is the outcome of a command that succeeded.
type Reply struct {
	Data   []byte
	Cursor *protocol.Cursor
}

// Handler runs a command. A gRPC status error is shown to the client; any other is logged, and the client gets
// INTERNAL.
type Handler func(ctx context.Context, c *Command) (Reply, error)

type route struct {
	handler  Handler
	slow     bool // it may wait for something other than Redis, so it must be the first command of a request
	custom   bool // it runs an application's code
	duration prometheus.Observer
}

// Deps is what the handlers use.
type Deps struct {
	Auth          auth.Authenticator
	Messages      *messaging.Service
	Streams       *stream.Store
	Conversations *conversation.Store
	Presence      *presence.Service
	Sessions      *session.Store
	Leases        *lease.Store
	Self          *lease.Self
	Hub           *push.Hub
}

// Router holds the handlers.
type Router struct {
	Deps
	log    *slog.Logger
	routes map[protocol.CommandType]*route

	durations      *prometheus.HistogramVec
	failures       *prometheus.CounterVec
	continuityLost *prometheus.CounterVec
}

// New returns a Router that has the built-in handlers.
func New(deps Deps, log *slog.Logger, metrics prometheus.Registerer) *Router {
	factory := promauto.With(metrics)
	r := &Router{
		Deps:   deps,
		log:    log,
		routes: map[protocol.CommandType]*route{},
		durations: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "holdfast_stateserver_command_duration_seconds",
			Help:    "How long handlers took, by command type.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 3, 11),
		}, []string{"type"}),
		failures: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "holdfast_stateserver_command_errors_total",
			Help: "Commands that got an error reply, by gRPC status code.",
		}, []string{"code"}),
		continuityLost: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "holdfast_stateserver_continuity_lost_total",
			Help: "Subscriptions that could not continue from their cursor, by the reason in their BEGIN.",
		}, []string{"reason"}),
	}
	// A series that first appears at 1 would not show in a rate.
	for _, code := range []codes.Code{codes.Unknown, codes.Internal, codes.DataLoss} {
		r.failures.WithLabelValues(codeLabel(code))
	}
	for reason := protocol.BeginReason_TRIMMED; reason <= protocol.BeginReason_REJOINED; reason++ {
		r.continuityLost.WithLabelValues(strings.ToLower(reason.String()))
	}

	r.add(protocol.CommandType_LOGIN, route{handler: r.login, slow: deps.Auth.Remote()})
	r.add(protocol.CommandType_REFRESH, route{handler: r.refresh, slow: deps.Auth.Remote()})
	r.add(protocol.CommandType_HEARTBEAT, route{handler: decoded(r.heartbeat)})
	r.add(protocol.CommandType_MESSAGE, route{handler: decoded(r.message), slow: deps.Messages.BeforeSend != nil})
	r.add(protocol.CommandType_SUBSCRIBE, route{handler: decoded(r.subscribe)})
	r.add(protocol.CommandType_UNSUBSCRIBE, route{handler: decoded(r.stop)})
	r.add(protocol.CommandType_PAUSE, route{handler: decoded(r.stop)})
	r.add(protocol.CommandType_MARK, route{handler: inConversation(r.mark)})
	r.add(protocol.CommandType_AMEND, route{handler: inConversation(r.amend), slow: deps.Messages.BeforeSend != nil})
	r.add(protocol.CommandType_CONFIGURE, route{handler: inConversation(r.configure)})
	r.add(protocol.CommandType_LEAVE, route{handler: inConversation(r.leave)})
	r.add(protocol.CommandType_WATCH, route{handler: decoded(r.watch)})
	r.add(protocol.CommandType_CONFIRM, route{handler: inConversation(r.confirm), slow: true})
	// Those that read a page are marked slow so that a request has at most one, since a call holds the read budget for only one.
	r.add(protocol.CommandType_HISTORY, route{handler: decoded(r.history), slow: true})
	r.add(protocol.CommandType_CONVERSATIONS, route{handler: decoded(r.conversations), slow: true})
	r.add(protocol.CommandType_MESSAGES, route{handler: inConversation(r.messages), slow: true})
	r.add(protocol.CommandType_MEMBERS, route{handler: inConversation(r.members), slow: true})
	return r
}

func (r *Router) add(t protocol.CommandType, rt route) {
	rt.duration = r.durations.WithLabelValues(strings.ToLower(t.String()))
	r.routes[t] = &rt
}

// Handle registers an application's own command.
func (r *Router) Handle(t protocol.CommandType, h Handler) error {
	switch {
	case t < protocol.FirstApplicationType:
		return fmt.Errorf("cannot handle command type %d: an application's types start at %d", t, protocol.FirstApplicationType)
	case r.routes[t] != nil:
		return fmt.Errorf("command type %d has two handlers", t)
	}
	r.add(t, route{handler: h, slow: true, custom: true})
	return nil
}

// Wrap replaces a type's handler with what wrap makes of it.
func (r *Router) Wrap(t protocol.CommandType, wrap func(Handler) Handler) error {
	rt := r.routes[t]
	if rt == nil {
		return fmt.Errorf("cannot wrap command type %d: it has no handler", t)
	}
	inner := rt.handler
	next := func(ctx context.Context, c *Command) (Reply, error) {
		if err := attempt.Check(ctx); err != nil {
			return Reply{}, err
		}
		return inner(ctx, c)
	}
	rt.handler, rt.slow, rt.custom = wrap(next), true, true
	return nil
}

// WrapsHeartbeat reports whether an application's code wants to see heartbeats.
func (r *Router) WrapsHeartbeat() bool { return r.routes[protocol.CommandType_HEARTBEAT].custom }

// WrapsProbe reports whether an application's code sees the commands of the operator's probe, and so may refuse them.
func (r *Router) WrapsProbe() bool {
	return r.routes[protocol.CommandType_LOGIN].custom || r.routes[protocol.CommandType_SUBSCRIBE].custom || r.routes[protocol.CommandType_MESSAGE].custom
}

// dispatch runs one command. Its error is always a gRPC status error.
func (r *Router) dispatch(ctx context.Context, c *Command) (reply Reply, err error) {
	if err := attempt.Check(ctx); err != nil {
		return Reply{}, err
	}
	rt := r.routes[c.Type]
	switch {
	case rt == nil:
		return Reply{}, status.Error(codes.Unimplemented, "unknown command type "+strconv.Itoa(int(c.Type)))
	case c.user == "" && c.Type != protocol.CommandType_LOGIN:
		return Reply{}, status.Error(codes.Unauthenticated, "not logged in: the first command must be LOGIN")
	case rt.custom:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(budget.Private(ctx), handlerTimeout)
		defer cancel()
	}

	started := time.Now()
	defer func() {
		rt.duration.Observe(time.Since(started).Seconds())
		if cause := recover(); cause != nil {
			r.log.Error("a handler panicked", "type", c.Type.String(), "panic", cause, "stack", string(debug.Stack()))
			r.Self.Doubt() // It may have stored something and not pushed it.
			reply, err = Reply{}, errHandler
		}
	}()
	if reply, err = rt.handler(ctx, c); err != nil {
		return Reply{}, r.clientError(c, err)
	}
	if size := len(reply.Data); size > maxReplyData {
		return Reply{}, r.clientError(c, fmt.Errorf("the reply has %d bytes; the limit is %d", size, maxReplyData))
	}
	if !utf8.ValidString(reply.Cursor.GetStream()) || !utf8.ValidString(reply.Cursor.GetEpoch()) {
		return Reply{}, r.clientError(c, errors.New("the reply's cursor is not valid UTF-8"))
	}
	return reply, nil
}

var errHandler = status.Error(codes.Internal, "the command's handler failed")

type statusError interface {
	error
	GRPCStatus() *status.Status
}

// clientError returns what the client may know of a handler's error.
func (r *Router) clientError(c *Command, err error) error {
	if known, ok := errors.AsType[statusError](err); ok && known.GRPCStatus().Code() != codes.OK {
		return known
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return status.Error(codes.Unavailable, "the command's handler ran out of time")
	}
	r.log.Error("a handler failed", "type", c.Type.String(), "error", err)
	return errHandler
}
