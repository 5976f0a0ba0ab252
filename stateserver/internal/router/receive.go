package router

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/store"
)

const (
	maxReplyData    = protocol.MaxSnapshotBytes
	maxReceiveBytes = maxReplyData + 4<<10 // with the envelope
	maxMsgBytes     = 1 << 10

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
	// This takes effect either way.
	disconnect *state.Disconnect
}

// connection is what one command leaves to the next.
type connection struct {
	user      string
	session   session
	renewed   bool  // session and expiresAt are news to the gateway
	expiresAt int64 // Unix ms
	recheck   bool
}

// User is empty until the login has succeeded.
func (c *Command) User() string { return c.user }

// Device is the device ID of the login.
func (c *Command) Device() string { return c.session.device }

// ClientAddress is the client's IP address.
func (c *Command) ClientAddress() string { return c.request.GetClientAddress() }

// Send sends a message with the application's rights, and returns its cursor in
// the receiver's stream.
func (c *Command) Send(ctx context.Context, m *protocol.MessageCommand) (*protocol.Cursor, error) {
	if m == nil {
		return nil, status.Error(codes.InvalidArgument, "the message is missing")
	}
	sent, err := c.router.service.Send(ctx, proto.CloneOf(m))
	return sent.Receiver, err
}

func (c *Command) storeSession() store.Session {
	return store.Session{
		User:       c.user,
		Device:     c.session.device,
		Connection: c.request.GetConnectionId(),
		Gateway:    c.hello.GetGatewayId(),
		LoginAt:    c.session.loginAt,
	}
}

// Receive runs the first commands of a request, in order. It fails only if the
// store cannot serve the very first. It starts no further command once gone is
// closed, because the gateway is then running them elsewhere.
func (r *Router) Receive(ctx context.Context, hello *state.Hello, request *state.ReceiveMessageRequest, gone <-chan struct{}) (*state.ReceiveMessageResponse, error) {
	response := &state.ReceiveMessageResponse{}
	conn := connection{user: request.GetUid(), session: decodeSession(request.GetSession())}
	started, size := time.Now(), 0

	for i, payload := range request.GetPayload() {
		var envelope protocol.Command
		err := proto.Unmarshal(payload, &envelope)
		if err != nil {
			envelope.Reset()
			err = status.Error(codes.InvalidArgument, "the envelope cannot be read: it is not a protobuf Command")
		}
		if rt := r.routes[envelope.GetType()]; i > 0 &&
			((rt != nil && rt.slow) || size > enoughReplyBytes || time.Since(started) > enoughReplyAge || closed(gone)) {
			break
		}

		c := &Command{Type: envelope.GetType(), Data: envelope.GetData(), router: r, hello: hello, request: request, connection: conn}
		var reply Reply
		if err == nil {
			reply, err = r.dispatch(ctx, c)
		}
		if errors.Is(err, store.ErrUnavailable) {
			if i == 0 {
				return nil, err
			}
			break
		}

		if err == nil {
			conn = c.connection
			for _, change := range c.changes {
				change.Reply = uint32(i)
			}
			response.Changes = append(response.Changes, c.changes...)
		} else {
			r.failures.WithLabelValues(codeLabel(status.Code(err))).Inc()
			if c.Type == protocol.CommandType_LOGIN && conn.user == "" {
				r.refuseLogin(ctx, c, err)
			}
		}
		encoded := encodeReply(&envelope, reply, err)
		response.ResponsePayload, size = append(response.ResponsePayload, encoded), size+len(encoded)
		if response.Disconnect = c.disconnect; c.disconnect != nil {
			break
		}
	}

	if conn.user != request.GetUid() {
		response.BoundUserId = conn.user
	}
	if conn.renewed {
		response.Session, response.ExpiresAt, response.Recheck = conn.session.encode(), conn.expiresAt, conn.recheck
	}
	return response, nil
}

// isRefusal reports whether a code is a verdict on the login. Any other may be a
// passing fault, and a client that is closed with 4001 never comes back.
func isRefusal(code codes.Code) bool {
	return slices.Contains([]codes.Code{
		codes.InvalidArgument, codes.NotFound, codes.PermissionDenied, codes.FailedPrecondition, codes.Unauthenticated,
	}, code)
}

// refuseLogin closes the connection, unless a retry may help.
func (r *Router) refuseLogin(ctx context.Context, c *Command, err error) {
	switch {
	case c.disconnect != nil:
	case errors.Is(err, auth.ErrExpired):
		c.disconnect = &state.Disconnect{Code: protocol.CloseTokenExpired, Reason: "token expired"}
	case isRefusal(status.Code(err)):
		c.disconnect = &state.Disconnect{Code: protocol.CloseTokenRefused, Reason: "login refused"}
	}
	if c.user != "" && c.disconnect != nil {
		// A wrapper has refused what the built-in handler had recorded, and the
		// gateway will never know of that session. Failing this, it lapses.
		_ = r.service.Store.Release(ctx, []store.Session{c.storeSession()})
	}
}

func encodeReply(to *protocol.Command, reply Reply, err error) []byte {
	envelope := &protocol.Command{Type: to.GetType(), RequestId: to.GetRequestId(), Data: reply.Data, Cursor: reply.Cursor}
	if len(reply.Data) > 0 && to.GetRequestId() == 0 {
		envelope.Cursor = nil // or the client would take the reply for a delivery
	}
	setError(envelope, err)
	encoded, err := proto.Marshal(envelope)
	if err != nil { // an application's handler has put invalid UTF-8 into the cursor
		return encodeReply(to, Reply{}, errHandler)
	}
	return encoded
}

func setError(envelope *protocol.Command, err error) {
	if err != nil {
		s := status.Convert(err)
		msg := s.Message()
		envelope.Code, envelope.Msg = int32(s.Code()), strings.ToValidUTF8(msg[:min(len(msg), maxMsgBytes)], "")
	}
}

func codeLabel(code codes.Code) string {
	if code > codes.Unauthenticated {
		code = codes.Unknown
	}
	return code.String()
}

func closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// decode reads a command's data.
func decode(c *Command, into proto.Message) error {
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(c.Data, into); err != nil {
		return status.Errorf(codes.InvalidArgument, "data cannot be read as a %s: it is malformed, or has text that is not UTF-8",
			into.ProtoReflect().Descriptor().Name())
	}
	return nil
}

func replyWith(m proto.Message) (Reply, error) {
	data, err := proto.Marshal(m)
	return Reply{Data: data}, err
}

func invalid(err error) error { return status.Error(codes.InvalidArgument, err.Error()) }
