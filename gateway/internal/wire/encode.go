package wire

import (
	"encoding/binary"
	"math"
	"strings"

	"github.com/gobwas/ws"
)

// PingFrame is a ping without a payload. It must not be modified.
var PingFrame = encode(ws.OpPing, nil)

// PongFrame returns the answer to a ping.
func PongFrame(payload []byte) []byte { return encode(ws.OpPong, payload) }

// CloseFrame returns a close. A long reason is cut between characters, and code 0 gives an empty body.
func CloseFrame(code ws.StatusCode, reason string) []byte {
	if code == 0 {
		return encode(ws.OpClose, nil)
	}
	const room = ws.MaxControlFramePayloadSize - 2
	reason = strings.ToValidUTF8(reason[:min(len(reason), room)], "")
	return encode(ws.OpClose, ws.NewCloseFrameBody(code, reason))
}

func encode(op ws.OpCode, payload []byte) []byte { return FrameStart(op, payload, 0) }

// FrameStart returns a frame up to the end of head. The caller writes the rest of its payload, of tailBytes.
// It writes the header (RFC 6455, 5.2) itself, since the library's writer would cost a second allocation.
func FrameStart(op ws.OpCode, head []byte, tailBytes int) []byte {
	const fin = 0x80
	size := len(head) + tailBytes
	frame := make([]byte, 0, ws.HeaderSize(ws.Header{Length: int64(size)})+len(head))
	switch {
	case size < 126:
		frame = append(frame, fin|byte(op), byte(size))
	case size <= math.MaxUint16:
		frame = binary.BigEndian.AppendUint16(append(frame, fin|byte(op), 126), uint16(size))
	default:
		frame = binary.BigEndian.AppendUint64(append(frame, fin|byte(op), 127), uint64(size))
	}
	return append(frame, head...)
}
