// Package probe tests a cluster as a client would: it connects to one gateway, logs in, subscribes, sends, and waits for
// the delivery. It does not use the Go SDK, which would reconnect and resend through the very faults that it looks for.
package probe

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/probetoken"
)

// maxBytes bounds what a probe reads.
const maxBytes = 1 << 20

// Target is a gateway's client port, and what to send through it.
type Target struct {
	Address string
	TLS     bool
	// ProxyHeader begins the connection with a PROXY header, as a gateway may demand of the operator's address.
	ProxyHeader bool
	Token       string
	// Messages is how many to send, one after another. A gateway gives them to its StateServers in turn.
	Messages int
}

// Kind is a way in which a probe fails.
type Kind int

const (
	// Unreachable means that the port has not answered at all, as behind a firewall.
	Unreachable Kind = iota
	// Full means that the gateway is at its limit of connections.
	Full
	// Closed means that the gateway has refused or ended the connection.
	Closed
	// Silent means that a reply or the delivery has not come in time.
	Silent
	// Answered means that a command has got an error.
	Answered
)

// The steps of a probe.
const (
	StepConnect   = "connecting"
	StepLogin     = "login"
	StepSubscribe = "subscribing"
	StepSend      = "sending"
	StepDeliver   = "delivery"
)

// Failure is why a probe has failed.
type Failure struct {
	Step   string
	Kind   Kind
	Code   codes.Code // if it was Answered
	detail string
}

// String describes the failure in the same words for as long as it lasts, so it has no port or time in it.
func (f *Failure) String() string { return f.Step + " " + f.detail }

// Run probes once, until ctx's deadline at most. It returns nil if the messages got through.
func Run(ctx context.Context, target Target) *Failure {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", target.Address)
	if err != nil {
		failure := failureOf(StepConnect, err)
		if failure.Kind == Silent {
			failure.Kind = Unreachable
		}
		return failure
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline) // It fails only once the connection is closed.

	c, err := upgrade(conn, target)
	if err != nil {
		return failureOf(StepConnect, err)
	}
	defer c.close()
	return c.exchange(target)
}

// client is an open WebSocket.
type client struct {
	io.Reader
	io.Writer
	requests  uint32
	delivered uint64 // the topic's highest seq so far
}

func upgrade(conn net.Conn, target Target) (*client, error) {
	if target.ProxyHeader {
		if _, err := io.WriteString(conn, "PROXY UNKNOWN\r\n"); err != nil {
			return nil, err
		}
	}
	if target.TLS {
		// The certificate is for the cluster's public name, and is checked elsewhere. The token is all that an impostor gains.
		conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS13})
	}
	early, _, err := ws.Dialer{}.Upgrade(conn, &url.URL{Scheme: "ws", Host: target.Address, Path: "/"})
	c := &client{Reader: io.LimitReader(conn, maxBytes), Writer: conn}
	if early != nil {
		c.Reader = io.LimitReader(early, maxBytes)
	}
	return c, err
}

func (c *client) close() {
	_ = wsutil.WriteClientMessage(c, ws.OpClose, ws.NewCloseFrameBody(ws.StatusNormalClosure, "")) // The outcome is known by now.
}

func (c *client) exchange(target Target) *Failure {
	if _, failure := c.call(StepLogin, protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: target.Token}); failure != nil {
		return failure
	}
	subscribe := &protocol.SubscribeCommand{Stream: protocol.KindTopic.Stream(probetoken.Topic), LatestOnly: true}
	if _, failure := c.call(StepSubscribe, protocol.CommandType_SUBSCRIBE, subscribe); failure != nil {
		return failure
	}
	var sent uint64
	for range max(target.Messages, 1) {
		message := &protocol.MessageCommand{ConversationType: protocol.ConversationTopic, ReceiverId: probetoken.Topic, Uuid: rand.Text()}
		reply, failure := c.call(StepSend, protocol.CommandType_MESSAGE, message)
		if failure != nil {
			return failure
		}
		if sent = reply.GetCursor().GetSeq(); sent == 0 {
			return &Failure{Step: StepSend, Kind: Answered, Code: codes.DataLoss, detail: "succeeded, but stored nothing"}
		}
	}
	// A later message will do, since the subscription skips to the newest when other probes send too.
	for c.delivered < sent {
		if _, err := c.read(); err != nil {
			return failureOf(StepDeliver, err)
		}
	}
	return nil
}

// call sends a command, and returns its reply.
func (c *client) call(step string, kind protocol.CommandType, body proto.Message) (*protocol.Command, *Failure) {
	c.requests++
	data, _ := proto.Marshal(body) // Its text is all ASCII.
	frame, _ := proto.Marshal(&protocol.Command{Type: kind, Data: data, RequestId: c.requests})
	if err := wsutil.WriteClientBinary(c, frame); err != nil {
		return nil, failureOf(step, err)
	}
	for {
		switch reply, err := c.read(); {
		case err != nil:
			return nil, failureOf(step, err)
		case reply.GetRequestId() != c.requests:
		case reply.GetCode() != 0:
			return nil, &Failure{step, Answered, codes.Code(reply.GetCode()), fmt.Sprintf("got code %d (%.200s)", reply.GetCode(), reply.GetMsg())}
		default:
			return reply, nil
		}
	}
}

func (c *client) read() (*protocol.Command, error) {
	frame, err := wsutil.ReadServerBinary(c)
	if err != nil {
		return nil, err
	}
	command := &protocol.Command{}
	if err := proto.Unmarshal(frame, command); err != nil {
		return nil, err
	}
	if command.IsDelivery() && command.GetCursor().GetStream() == protocol.KindTopic.Stream(probetoken.Topic) {
		c.delivered = command.GetCursor().GetSeq()
	}
	return command, nil
}

func failureOf(step string, err error) *Failure {
	failure := &Failure{Step: step, Kind: Closed}
	if closed, is := errors.AsType[wsutil.ClosedError](err); is {
		failure.detail = fmt.Sprintf("ended with close code %d (%s)", closed.Code, closed.Reason)
		if closed.Code == protocol.CloseOverloaded {
			failure.Kind = Full
		}
	} else if status, is := errors.AsType[ws.StatusError](err); is {
		failure.detail = fmt.Sprintf("got HTTP status %d", int(status))
		if status == http.StatusServiceUnavailable {
			failure.Kind = Full
		}
	} else if os.IsTimeout(err) {
		failure.Kind, failure.detail = Silent, "timed out"
	} else if network, is := errors.AsType[*net.OpError](err); is {
		failure.detail = fmt.Sprintf("failed (%v)", network.Err)
	} else {
		failure.detail = fmt.Sprintf("failed (%v)", err)
	}
	return failure
}
