// Package handover moves sockets from an old gateway process to a new one, by the protocol that
// holdfast/state/v1/handover.proto describes. It decides who owns a socket after each step, and knows nothing of
// what is on it. A Conn is for one goroutine.
package handover

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/gateway/internal/poll"
)

const (
	// stepLimit is how long either side waits for the other's next message.
	stepLimit = 5 * time.Second
	// maxMessageBytes is above a full batch whose last connection has every buffer full.
	maxMessageBytes = 64 << 20
)

var errShortOfDescriptors = errors.New("the new gateway has run out of file descriptors")

// Conn is a connection to a process that has proved the cluster key.
type Conn struct {
	unix     *net.UnixConn
	versions []uint32 // that the new gateway has asked for
	version  uint32   // 0 until the offer has been made
	sealer   *sealer  // used from version 2 on
}

// Close hangs up.
func (c *Conn) Close() { _ = c.unix.Close() }

// write sends a message with copies of sockets. If it fails, the peer cannot have the whole message, and so will not
// use them.
func (c *Conn) write(m proto.Message, sockets ...poll.Socket) error {
	body, err := proto.Marshal(m)
	if err != nil {
		return err
	}
	if c.version >= version2 {
		body = c.sealer.seal(body)
	}
	var rights []byte
	if len(sockets) > 0 {
		fds := make([]int, len(sockets))
		for i, s := range sockets {
			fds[i] = int(s)
		}
		rights = unix.UnixRights(fds...)
	}
	data := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)

	_ = c.unix.SetWriteDeadline(time.Now().Add(stepLimit))
	n, _, err := c.unix.WriteMsgUnix(data, rights, nil)
	if err == nil && n < len(data) {
		_, err = c.unix.Write(data[n:])
	}
	return err
}

// read receives a message. The caller owns the sockets, of which there are none after an error.
func (c *Conn) read(m proto.Message) (sockets []poll.Socket, err error) {
	defer func() {
		if err != nil {
			closeAll(sockets)
			sockets = nil
		}
	}()
	_ = c.unix.SetReadDeadline(time.Now().Add(stepLimit))
	var length [4]byte
	rights := make([]byte, unix.CmsgSpace(4*batchSockets))
	n, rightsLen, flags, _, err := c.unix.ReadMsgUnix(length[:], rights)
	if err != nil {
		return nil, err
	}
	if sockets, err = parseRights(rights[:rightsLen]); err != nil {
		return sockets, err
	}
	if _, err := io.ReadFull(c.unix, length[n:]); err != nil {
		return sockets, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > maxMessageBytes {
		return sockets, fmt.Errorf("a message of %d bytes is over the limit", size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c.unix, body); err != nil {
		return sockets, err
	}
	if c.version >= version2 {
		if body, err = c.sealer.open(body); err != nil {
			return sockets, err
		}
	}
	if flags&unix.MSG_CTRUNC != 0 { // The kernel has dropped those that did not fit, without an error.
		return sockets, errShortOfDescriptors
	}
	return sockets, proto.Unmarshal(body, m)
}

func parseRights(rights []byte) ([]poll.Socket, error) {
	messages, err := unix.ParseSocketControlMessage(rights)
	var sockets []poll.Socket
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m) // fails for other kinds of message
		for _, fd := range fds {
			sockets = append(sockets, poll.Socket(fd))
		}
	}
	return sockets, err
}

func closeAll(sockets []poll.Socket) {
	for _, s := range sockets {
		s.Close()
	}
}
