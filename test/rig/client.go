package rig

import (
	"errors"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// Client is one bare connection. Unlike an SDK it repairs and hides nothing, so a test sees exactly what the gateway
// wrote. Pings are answered while it reads.
type Client struct {
	Conn *websocket.Conn

	t         testing.TB
	requestID uint32
	unread    []*protocol.Command // read while waiting for a reply
	cursors   map[string]*protocol.Cursor
}

// Dial connects to a WebSocket URL.
func Dial(t testing.TB, url string) *Client {
	t.Helper()
	return &Client{Conn: dial(t, url), t: t, cursors: map[string]*protocol.Cursor{}}
}

func dial(t testing.TB, url string, subprotocols ...string) *websocket.Conn {
	t.Helper()
	dialer := websocket.Dialer{HandshakeTimeout: time.Minute, TLSClientConfig: testenv.ClientTLS(), Subprotocols: subprotocols}
	conn, response, err := dialer.DialContext(t.Context(), url, nil)
	testenv.Check(t, err)
	_ = response.Body.Close()
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Login connects a user to a gateway.
func (c *Cluster) Login(g *Gateway, user string, resume ...*protocol.Cursor) *Client {
	c.t.Helper()
	client := Dial(c.t, g.URL)
	client.Must(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: c.Token(user), Resume: resume})
	return client
}

// Write sends a command without waiting, and returns its request ID.
func (c *Client) Write(kind protocol.CommandType, data proto.Message) uint32 {
	c.t.Helper()
	c.requestID++
	inner, err := proto.Marshal(data)
	testenv.Check(c.t, err)
	outer, err := proto.Marshal(&protocol.Command{Type: kind, Data: inner, RequestId: c.requestID})
	testenv.Check(c.t, err)
	testenv.Check(c.t, c.Conn.WriteMessage(websocket.BinaryMessage, outer))
	return c.requestID
}

// Call sends a command and returns its reply. What comes before the reply is kept for Next.
func (c *Client) Call(kind protocol.CommandType, data proto.Message) *protocol.Command {
	c.t.Helper()
	for id := c.Write(kind, data); ; {
		command, err := c.read()
		testenv.Check(c.t, err)
		if command.GetRequestId() == id {
			return command
		}
		c.unread = append(c.unread, command)
	}
}

// Must is Call for a command that has to succeed.
func (c *Client) Must(kind protocol.CommandType, data proto.Message) *protocol.Command {
	c.t.Helper()
	reply := c.Call(kind, data)
	if reply.GetCode() != 0 {
		c.t.Fatalf("%v failed with code %d: %s", kind, reply.GetCode(), reply.GetMsg())
	}
	return reply
}

// Next returns the next command from the server.
func (c *Client) Next() *protocol.Command {
	c.t.Helper()
	return c.NextOf("")
}

// NextOf returns the next command about one stream, and keeps the others. It fails the test if a delivery does not
// follow its stream's last BEGIN or delivery.
func (c *Client) NextOf(stream string) *protocol.Command {
	c.t.Helper()
	for i := 0; ; i++ {
		if i == len(c.unread) {
			command, err := c.read()
			testenv.Check(c.t, err)
			c.unread = append(c.unread, command)
		}
		command := c.unread[i]
		if stream != "" && (command.GetCursor().GetStream() != stream || command.GetRequestId() != 0) {
			continue
		}
		c.unread = append(c.unread[:i], c.unread[i+1:]...)
		at, last := command.GetCursor(), c.cursors[command.GetCursor().GetStream()]
		if command.IsDelivery() && (at.GetEpoch() != last.GetEpoch() || at.GetSeq() != last.GetSeq()+1) {
			c.t.Fatalf("a delivery at %v follows %v", at, last)
		}
		if command.IsDelivery() || command.GetType() == protocol.CommandType_BEGIN {
			c.cursors[at.GetStream()] = at
		}
		return command
	}
}

// Cursor returns how far Next has come in a stream.
func (c *Client) Cursor(stream string) *protocol.Cursor { return c.cursors[stream] }

// Closed reads until the connection closes, and returns the code and reason.
func (c *Client) Closed() (code int, reason string) {
	c.t.Helper()
	for {
		command, err := c.read()
		if closed, ok := errors.AsType[*websocket.CloseError](err); ok {
			_ = c.Conn.Close()
			return closed.Code, closed.Text
		}
		testenv.Check(c.t, err)
		c.unread = append(c.unread, command)
	}
}

func (c *Client) read() (*protocol.Command, error) {
	_ = c.Conn.SetReadDeadline(time.Now().Add(time.Minute))
	_, payload, err := c.Conn.ReadMessage()
	if err != nil {
		return nil, err
	}
	command := new(protocol.Command)
	return command, proto.Unmarshal(payload, command)
}
