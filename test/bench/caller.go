//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/gobwas/ws"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/load"
)

// A caller is a connection that sends one command at a time and waits for the reply, for the commands that the load
// generator lacks. One goroutine at a time may use it.
type caller struct {
	socket *load.Socket
	bytes  int                          // in the WebSocket messages that it has read
	unread map[protocol.CommandType]int // what has come unasked, and has not been waited for
}

// login connects a user at the head of their streams, and waits until so many are live. Any goroutine may call it.
func (s *trialRun) login(user string, streams int) (*caller, error) {
	socket, err := load.Dial(s.t.Context(), s.target.URLs[0], netip.Addr{}, s.target)
	if err != nil {
		return nil, err
	}
	c := &caller{socket: socket, unread: map[protocol.CommandType]int{}}
	err = c.call(protocol.CommandType_LOGIN, &protocol.LoginCommand{
		Token: s.cluster.Token(user), Features: []string{protocol.FeatureConversations}, FromHead: true,
	}, new(protocol.LoginReply))
	for ; streams > 0 && err == nil; streams-- {
		err = c.await(protocol.CommandType_LIVE)
	}
	if err != nil {
		socket.Reset()
		return nil, err
	}
	return c, nil
}

// call sends a command, and decodes its reply into reply unless that is nil.
func (c *caller) call(kind protocol.CommandType, request, reply proto.Message) error {
	data, dataErr := proto.Marshal(request)
	command, commandErr := proto.Marshal(&protocol.Command{Type: kind, Data: data, RequestId: 1})
	if err := errors.Join(dataErr, commandErr); err != nil {
		return err
	}
	if err := c.socket.Write(load.AppendFrame(nil, ws.OpBinary, command)); err != nil {
		return err
	}
	for {
		answer, err := c.read()
		switch {
		case err != nil:
			return fmt.Errorf("%v: %w", kind, err)
		case answer.GetRequestId() == 0:
		case reply == nil:
			return nil
		default:
			return proto.Unmarshal(answer.GetData(), reply)
		}
	}
}

// await waits for one command of a kind that the server sends unasked.
func (c *caller) await(kind protocol.CommandType) error {
	for c.unread[kind] == 0 {
		if _, err := c.read(); err != nil {
			return fmt.Errorf("wait for %v: %w", kind, err)
		}
	}
	c.unread[kind]--
	return nil
}

// read returns the next command, or an error if that has a code or does not come within waitLimit.
func (c *caller) read() (*protocol.Command, error) {
	defer time.AfterFunc(waitLimit, c.socket.Reset).Stop()
	payload, err := c.socket.Read()
	if err != nil {
		return nil, err
	}
	c.bytes += len(payload)
	command := new(protocol.Command)
	if err := proto.Unmarshal(payload, command); err != nil {
		return nil, err
	}
	if command.GetCode() != 0 {
		return nil, fmt.Errorf("the server answered with code %d: %s", command.GetCode(), command.GetMsg())
	}
	if command.GetRequestId() == 0 {
		c.unread[command.GetType()]++
	}
	return command, nil
}
