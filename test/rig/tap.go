package rig

import (
	"bytes"
	"fmt"
	"net"
	"time"

	"github.com/gobwas/ws"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// A tap is a connection that parses what an SDK reads from it, and checks that each stream goes n+1, n+2 and so on from
// its BEGIN. The SDK silently drops repeats and repairs gaps, which suits applications but would hide a server's fault.
type tap struct {
	net.Conn
	fault  func(error)
	closed func(at time.Time) // the server has begun to close the connection

	upgraded bool
	unread   []byte            // the start of the HTTP response or of a frame
	message  []byte            // the fragments so far
	seqs     map[string]uint64 // the last of each stream that has begun
}

func newTap(conn net.Conn, fault func(error), closed func(time.Time)) *tap {
	return &tap{Conn: conn, fault: fault, closed: closed, seqs: map[string]uint64{}}
}

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	t.feed(p[:n])
	return n, err
}

func (t *tap) feed(data []byte) {
	t.unread = append(t.unread, data...)
	if !t.upgraded {
		var rest []byte
		if _, rest, t.upgraded = bytes.Cut(t.unread, []byte("\r\n\r\n")); !t.upgraded {
			return
		}
		t.unread = rest
	}
	for {
		r := bytes.NewReader(t.unread)
		header, err := ws.ReadHeader(r)
		if err != nil || header.Length > int64(r.Len()) {
			return // incomplete; or malformed, which the client will report
		}
		rest := t.unread[len(t.unread)-r.Len():]
		t.unread = rest[header.Length:]
		if header.OpCode == ws.OpClose {
			// Code 1000 is left out, since it only answers the client's own close frame.
			if code, _ := ws.ParseCloseFrameData(rest[:header.Length]); code != ws.StatusNormalClosure {
				t.closed(lastArrival(t.Conn))
			}
		}
		if header.OpCode.IsControl() {
			continue
		}
		t.message = append(t.message, rest[:header.Length]...)
		if header.Fin {
			if err := t.check(t.message); err != nil {
				t.fault(err)
			}
			t.message = t.message[:0]
		}
	}
}

func (t *tap) check(message []byte) error {
	var command protocol.Command
	if err := proto.Unmarshal(message, &command); err != nil {
		return err
	}
	stream, seq := command.GetCursor().GetStream(), command.GetCursor().GetSeq()
	switch {
	case command.GetType() == protocol.CommandType_BEGIN:
		t.seqs[stream] = seq
	case command.IsDelivery():
		last, begun := t.seqs[stream]
		t.seqs[stream] = seq
		if !begun {
			return fmt.Errorf("%s delivered %d before its BEGIN", stream, seq)
		}
		if seq != last+1 {
			return fmt.Errorf("%s went from %d to %d", stream, last, seq)
		}
	}
	return nil
}
