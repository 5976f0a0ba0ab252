package wire

import (
	"bytes"
	"strings"

	"github.com/gobwas/ws"
)

// PingFrame is a ping without a payload. It must not be modified.
var PingFrame = encode(ws.OpPing, nil)

// BinaryFrame returns payload as one binary message.
func BinaryFrame(payload []byte) []byte { return encode(ws.OpBinary, payload) }

// PongFrame returns the answer to a ping.
func PongFrame(payload []byte) []byte { return encode(ws.OpPong, payload) }

// CloseFrame returns a close. A long reason is cut between characters, and code
// 0 gives an empty body.
func CloseFrame(code ws.StatusCode, reason string) []byte {
	if code == 0 {
		return encode(ws.OpClose, nil)
	}
	const room = ws.MaxControlFramePayloadSize - 2
	reason = strings.ToValidUTF8(reason[:min(len(reason), room)], "")
	return encode(ws.OpClose, ws.NewCloseFrameBody(code, reason))
}

func encode(op ws.OpCode, payload []byte) []byte {
	frame := bytes.NewBuffer(make([]byte, 0, ws.MaxHeaderSize+len(payload)))
	// The header is assembled in the very place that it is then written to. That cannot fail.
	header := ws.Header{Fin: true, OpCode: op, Length: int64(len(payload))}
	_ = ws.WriteHeaderBuffer(frame, header, frame.AvailableBuffer()[:ws.MaxHeaderSize])
	return append(frame.Bytes(), payload...)
}
