package command

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/envelope"
	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/attempt"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/budget"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
)

const (
	// A request ends early once its replies are this large or this old.
	enoughReplyBytes = 256 << 10
	enoughReplyAge   = 50 * time.Millisecond
)

// Command is a client's command on its way through a handler.
type Command struct {
	Type protocol.CommandType
	Data []byte

	router  *Router
	hello   *state.Hello
	request *state.ReceiveMessageRequest

	// A handler changes these, and they take effect only if it succeeds.
	connection
	changes []*state.SubscriptionChange
	named   map[string]int // a login's changes, by stream
	// These take effect even if it fails.
	disconnect *state.Disconnect
	logins     []session.Session // that the store may have recorded, for finishLogin
}

// connection is the state of a connection, which each command passes on to the next.
type connection struct {
	user      string
	session   sessionState
	renewed   bool  // the gateway has yet to be given session and expiresAt
	expiresAt int64 // Unix ms
	recheck   bool
}

// User is empty until the login has succeeded.
func (c *Command) User() string { return c.user }

// Device is the device ID of the login.
func (c *Command) Device() string { return c.session.device }

// ClientAddress is the client's IP address.
func (c *Command) ClientAddress() string { return c.request.GetClientAddress() }

// IsProbe reports whether the command is one of the operator's probe. For a login it looks at the token.
func (c *Command) IsProbe() bool {
	if c.user != "" || c.Type != protocol.CommandType_LOGIN {
		return c.session.Probe
	}
	probes, admitted := c.router.Auth.(auth.WithProbes)
	login, err := decodeLogin(c)
	return admitted && err == nil && probes.IsProbe(login.GetToken())
}

// Send sends a message with the application's rights, and returns its cursor in the receiver's stream.
func (c *Command) Send(ctx context.Context, m *protocol.MessageCommand) (*protocol.Cursor, error) {
	if m == nil {
		return nil, status.Error(codes.InvalidArgument, "the message is missing")
	}
	sent, err := c.router.Messages.Send(ctx, proto.CloneOf(m))
	return sent.Receiver, err
}

func (c *Command) storeSession() session.Session {
	return session.Session{
		User:       c.user,
		Device:     c.session.device,
		Connection: c.request.GetConnectionId(),
		Gateway:    c.hello.GetGatewayId(),
		LoginAt:    c.session.loginAt,
		LeaseMode:  c.request.GetLeaseMode(),
	}
}

// Receive runs the first commands of a request, in order. It fails only if the very first cannot be served now. tail is
// the rest of the last reply, as in [state.Answer].
func (r *Router) Receive(ctx context.Context, hello *state.Hello, request *state.ReceiveMessageRequest) (response *state.ReceiveMessageResponse, tail []byte, err error) {
	response = &state.ReceiveMessageResponse{}
	conn := connection{user: request.GetUid(), session: decodeSession(request.GetSession())}
	started, size := time.Now(), 0

	for i, payload := range request.GetPayload() {
		var err error
		header, readable := envelope.Peek(payload)
		if !readable {
			err = status.Error(codes.InvalidArgument, "the envelope cannot be read: it is not a protobuf Command")
		}
		if rt := r.routes[header.Type]; i > 0 &&
			((rt != nil && rt.slow) || size > enoughReplyBytes || time.Since(started) > enoughReplyAge) {
			break
		}

		c := &Command{Type: header.Type, Data: header.Data, router: r, hello: hello, request: request, connection: conn}
		var reply Reply
		if err == nil {
			reply, err = r.dispatch(ctx, c)
		}
		if c.Type == protocol.CommandType_LOGIN && conn.user == "" {
			if err = r.finishLogin(ctx, c, err); err != nil {
				reply = Reply{}
			}
		}
		// An outage of the archive is not waited out, or the client's next messages would wait behind this command.
		if retryable(err) && (c.Type == protocol.CommandType_LOGIN || !errors.Is(err, archive.ErrUnavailable)) {
			if i == 0 {
				return nil, nil, err
			}
			break
		}

		if err == nil {
			conn = c.connection
			for _, change := range c.changes {
				change.Reply = uint32(i)
			}
			response.Changes = append(response.Changes, c.changes...)
		} else if code := status.Code(err); !isRefusal(code) || !c.IsProbe() { // A wrapper may well refuse a user whom it does not know.
			r.failures.WithLabelValues(codeLabel(code)).Inc()
		}
		var encoded []byte
		encoded, tail = encodeReply(header, reply, err)
		response.ResponsePayload, size = append(response.ResponsePayload, encoded), size+len(encoded)
		if response.Disconnect = c.disconnect; c.disconnect != nil || tail != nil {
			break
		}
	}

	if conn.user != request.GetUid() {
		response.BoundUserId = conn.user
	}
	if conn.renewed {
		response.Session, response.ExpiresAt, response.Recheck = conn.session.encode(), conn.expiresAt, conn.recheck
	}
	return response, tail, nil
}

// retryable reports whether the gateway should try a call again, rather than the client be told.
func retryable(err error) bool {
	return errors.Is(err, redisx.ErrUnavailable) || errors.Is(err, budget.ErrBusy) || errors.Is(err, attempt.ErrGivenUp)
}

func codeLabel(code codes.Code) string {
	if code > codes.Unauthenticated {
		code = codes.Unknown
	}
	return code.String()
}
