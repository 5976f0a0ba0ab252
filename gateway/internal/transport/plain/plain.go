// Package plain is the transport of ws://, whose bytes go over TCP as they are.
package plain

import (
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/gateway/internal/transport"
)

type stream poll.Socket

// Open is the transport.Transport. The kernel has all of a plain stream's state, so there is none to restore.
func Open(socket poll.Socket, _ *state.SavedConnection) transport.Stream { return stream(socket) }

func (s stream) Read(buf []byte) (int, error)  { return s.Socket().Read(buf) }
func (s stream) Write(buf []byte) (int, error) { return s.Socket().Write(buf) }
func (s stream) Pending() transport.Pending    { return transport.Pending{} }
func (s stream) Flush() error                  { return nil }
func (s stream) CloseWrite() error             { return s.Socket().CloseWrite() }
func (s stream) Socket() poll.Socket           { return poll.Socket(s) }
func (s stream) Save(*state.SavedConnection)   {}
