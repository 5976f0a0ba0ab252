package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/gobwas/ws"
)

// Kind is what a frame amounts to.
type Kind uint8

// The kinds of frame.
const (
	Incomplete Kind = iota // more bytes are needed
	Fragment               // a part of a message, kept until the last
	Message                // a whole message
	Ping
	Pong
	Close
)

// Frame is one decoded frame. The caller owns Payload.
type Frame struct {
	Kind    Kind
	Payload []byte
	Code    ws.StatusCode // of a Close; 0 if it gave none
}

// Violation is a breach of the protocol, and the close that answers it.
type Violation struct {
	Code   ws.StatusCode
	Reason string
}

// Partial is a connection's unfinished message. The zero value is none.
type Partial struct {
	Started bool
	Payload []byte
}

// Decoder reads clients' frames. One serves any number of connections, though not concurrently.
type Decoder struct {
	// MaxMessageBytes bounds a message. A larger one is refused at its header.
	MaxMessageBytes int

	source  bytes.Reader
	scratch [ws.MaxHeaderSize]byte
}

// Next decodes the frame at the start of buf, which it leaves as it is, and returns the frame's length.
// Messages must be of type op, binary or text. Fragments gather in partial.
func (d *Decoder) Next(buf []byte, op ws.OpCode, partial *Partial) (Frame, int, *Violation) {
	d.source.Reset(buf)
	header, err := ws.ReadHeaderBuffer(&d.source, d.scratch[:])
	start := len(buf) - d.source.Len()
	d.source.Reset(nil)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return Frame{}, 0, nil
	}
	if err != nil {
		return Frame{}, 0, &Violation{ws.StatusProtocolError, err.Error()}
	}
	if v := d.check(header, op, partial); v != nil {
		return Frame{}, 0, v
	}
	end := start + int(header.Length)
	if len(buf) < end {
		return Frame{}, 0, nil
	}

	if header.OpCode.IsControl() {
		frame, v := control(header.OpCode, appendUnmasked(nil, buf[start:end], header.Mask))
		return frame, end, v
	}
	payload := appendUnmasked(partial.Payload, buf[start:end], header.Mask)
	if !header.Fin {
		*partial = Partial{Started: true, Payload: payload}
		return Frame{Kind: Fragment}, end, nil
	}
	*partial = Partial{}
	return Frame{Kind: Message, Payload: payload}, end, nil
}

func (d *Decoder) check(header ws.Header, op ws.OpCode, partial *Partial) *Violation {
	state := ws.StateServerSide
	if partial.Started {
		state |= ws.StateFragmented
	}
	switch err := ws.CheckHeader(header, state); {
	case err != nil:
		return &Violation{ws.StatusProtocolError, err.Error()}
	case header.OpCode == ws.OpText && op != ws.OpText:
		return &Violation{ws.StatusUnsupportedData, "text frame: send each Command as a binary message"}
	case header.OpCode == ws.OpBinary && op != ws.OpBinary:
		return &Violation{ws.StatusUnsupportedData, "binary frame: send each Command as a text message"}
	case header.OpCode.IsData() && header.Length > int64(d.MaxMessageBytes-len(partial.Payload)):
		return &Violation{ws.StatusMessageTooBig, fmt.Sprintf("message is over %d bytes", d.MaxMessageBytes)}
	}
	return nil
}

func control(op ws.OpCode, payload []byte) (Frame, *Violation) {
	switch {
	case op == ws.OpPing:
		return Frame{Kind: Ping, Payload: payload}, nil
	case op == ws.OpPong:
		return Frame{Kind: Pong}, nil
	case len(payload) == 0:
		return Frame{Kind: Close}, nil
	}
	// A body of one byte parses as code 0, which the check refuses.
	code, reason := ws.ParseCloseFrameData(payload)
	switch err := ws.CheckCloseFrameData(code, reason); {
	case errors.Is(err, ws.ErrProtocolInvalidUTF8):
		return Frame{}, &Violation{ws.StatusInvalidFramePayloadData, err.Error()}
	case err != nil:
		return Frame{}, &Violation{ws.StatusProtocolError, err.Error()}
	}
	return Frame{Kind: Close, Code: code}, nil
}

func appendUnmasked(dst, masked []byte, mask [4]byte) []byte {
	dst = append(dst, masked...)
	ws.Cipher(dst[len(dst)-len(masked):], mask, 0)
	return dst
}
