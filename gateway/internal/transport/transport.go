// Package transport carries a client's bytes over its socket, and knows nothing of what they mean. Each
// transport is a package below this one. Nothing here blocks, and a Conn is for one goroutine.
package transport

import (
	"errors"
	"io"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
)

// Transport starts a stream on a socket. saved is nil for a new client, and otherwise comes from a handover.
type Transport func(socket poll.Socket, saved *state.SavedConnection) Stream

// Stream is one client's bytes in both directions.
type Stream interface {
	// Read returns 0 if nothing has arrived, and io.EOF once the client has finished sending.
	io.Reader
	// Write returns how many bytes were taken, which may be none without an error.
	io.Writer
	// Pending says what the stream holds between the socket and its owner.
	Pending() Pending
	// Flush writes pending output, as far as the socket takes it.
	Flush() error
	// CloseWrite tells the client that nothing more will be written.
	CloseWrite() error
	// Socket returns the socket underneath, which the stream's owner closes.
	Socket() poll.Socket
	// Save adds what another process needs to continue the stream.
	Save(*state.SavedConnection)
}

// Pending is what a stream holds itself, which epoll cannot know of.
type Pending struct {
	Input      bool // Read has something to return without the socket
	InputBytes int  // the memory held for input, complete or not
	Output     bool // Write has taken bytes that the socket has not
}

// Conn is a stream, with how far its two directions are closed and what epoll watches it for.
type Conn struct {
	Stream

	watched     poll.Events
	readClosed  bool
	writeClosed bool
}

func (c *Conn) Read(buf []byte) (int, error) {
	n, err := c.Stream.Read(buf)
	c.readClosed = c.readClosed || errors.Is(err, io.EOF)
	return n, err
}

// Buffered reports whether the owner should read without waiting for epoll.
func (c *Conn) Buffered() bool { return !c.readClosed && c.Pending().Input }

// Shutdown ends our direction, and reports whether the socket may be closed: the client has ended its own, or
// is gone. A socket that is closed with input unread resets the connection, which destroys our last bytes.
func (c *Conn) Shutdown() (done bool) {
	gone := !c.writeClosed && c.CloseWrite() != nil
	c.writeClosed = true
	return gone || c.readClosed && !c.Pending().Output
}

// Register has the poller report the socket's events under token, at first that it can be read.
func (c *Conn) Register(poller *poll.Poller, token uint64) error {
	c.watched = poll.Readable
	return poller.Add(c.Socket(), token, c.watched)
}

// Watch tells the poller whether the owner waits to read and to write. It makes a system call only for a change.
func (c *Conn) Watch(poller *poll.Poller, token uint64, read, write bool) error {
	var events poll.Events
	pending := c.Pending()
	if read && !c.readClosed && !pending.Input { // What is not read would be reported in every turn, as would the end.
		events |= poll.Readable
	}
	if write || pending.Output {
		events |= poll.Writable
	}
	if events == c.watched {
		return nil
	}
	c.watched = events
	return poller.Change(c.Socket(), token, events)
}
