package stateservertest

import (
	"fmt"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver"
)

// Client is one connection to a [Server]. From its login until it is closed, its user is online. Its commands run one
// after another.
type Client struct {
	// Address is the client's IP address, as handlers and hooks see it. It starts as 192.0.2.1.
	Address string

	gateway *gateway
	conn    *connection
	calling sync.Mutex
}

// Call runs a command and returns its reply. If the command fails, the error has the code and the message that a real
// client would get, for google.golang.org/grpc/status to read.
func (c *Client) Call(t protocol.CommandType, data []byte) (stateserver.Reply, error) {
	c.calling.Lock()
	defer c.calling.Unlock()
	reply, err := c.gateway.receive(c.conn, c.Address, &protocol.Command{Type: t, RequestId: 1, Data: data})
	if err != nil {
		return stateserver.Reply{}, err
	}
	return stateserver.Reply{Data: reply.GetData(), Cursor: reply.GetCursor()}, status.Error(codes.Code(reply.GetCode()), reply.GetMsg())
}

// CallProto is [Client.Call] for a command whose data is a protobuf message, as that of each built-in one is.
func (c *Client) CallProto(t protocol.CommandType, data proto.Message) (stateserver.Reply, error) {
	encoded, err := proto.Marshal(data)
	if err != nil {
		return stateserver.Reply{}, fmt.Errorf("stateservertest: encode the command's data: %w", err)
	}
	return c.Call(t, encoded)
}

// Send runs a MESSAGE command, and returns the cursor of the sender's own copy.
func (c *Client) Send(m *protocol.MessageCommand) (*protocol.Cursor, error) {
	reply, err := c.CallProto(protocol.CommandType_MESSAGE, m)
	return reply.Cursor, err
}

// UserID is the user who has logged in, and is empty before that.
func (c *Client) UserID() string { return c.gateway.current(c.conn).user }

// CloseCode is the WebSocket code with which the connection was closed, or 0 while it is open. A refused login, for
// example, gives [protocol.CloseTokenRefused], and [Client.Close] gives 1000.
func (c *Client) CloseCode() int { return c.gateway.current(c.conn).closeCode }

// Close closes the connection, so a user who has no other is offline when it returns. A test need not close its clients.
func (c *Client) Close() {
	c.calling.Lock()
	defer c.calling.Unlock()
	c.gateway.hangUp(c.conn)
}
