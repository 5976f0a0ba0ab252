package gateway

import (
	"bytes"
	"encoding/hex"
	"net"
	"net/http"
	"slices"
	"testing"

	"github.com/gobwas/ws"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/codec"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/gateway/internal/transport"
	"github.com/holdfast-im/holdfast/gateway/internal/transport/plain"
	"github.com/holdfast-im/holdfast/internal/envelope"
)

// These tests add a codec and a transport as a package would, to show that nothing else needs to change for one.

var hexCodec = &codec.Codec{
	Subprotocol: "hex",
	OpCode:      ws.OpText,
	Decode:      func(message []byte) ([]byte, error) { return hex.AppendDecode(nil, message) },
	Encode:      func(head, tail []byte) ([]byte, []byte) { return hex.AppendEncode(nil, slices.Concat(head, tail)), nil },
}

func withHexCodec(c *Config) { c.codecs = []*codec.Codec{hexCodec} }

func TestAnotherCodecServesThoseWhoAskForItThroughAHandover(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	g := start(t, server, withHexCodec)
	inHex := func(kind protocol.CommandType, data string) string {
		return hex.EncodeToString([]byte(encoded(kind, data)))
	}
	connect := func() *client {
		c := g.dial()
		c.write(withHeader("Sec-WebSocket-Protocol: other, hex"))
		response, err := http.ReadResponse(c.in, nil)
		check(t, err)
		check(t, response.Body.Close())
		if got := response.Header.Get("Sec-WebSocket-Protocol"); got != "hex" {
			t.Fatalf("the subprotocol is %q", got)
		}
		return c
	}

	alice, bob := connect(), g.login("bob", "s")
	alice.write(frame(ws.OpText, true, inHex(protocol.CommandType_LOGIN, "alice")))
	alice.write(frame(ws.OpText, true, inHex(protocol.CommandType_SUBSCRIBE, "s")))
	alice.expect("text "+inHex(protocol.CommandType_LOGIN, ""), "text "+inHex(protocol.CommandType_SUBSCRIBE, ""))
	for _, kind := range []protocol.CommandType{protocol.CommandType_BEGIN, protocol.CommandType_LIVE} {
		alice.expect("text " + hex.EncodeToString(envelope.Marshal(&protocol.Command{Type: kind, Cursor: cursorAt("s", 0)})))
	}
	deliver := func(seq string) {
		pushes := server.add("s", 1, 10)
		g.push(batchOf(pushes...))
		alice.expect("text " + hex.EncodeToString(pushes[0].GetEntry().GetPayload()))
		bob.expect("MESSAGE s@" + seq)
	}
	deliver("1")
	g = launch(t, server, withHexCodec, takeOverFrom(g))
	g.awaitRole(state.Role_ROLE_SERVING, 2)
	deliver("2")

	for input, want := range map[string]string{
		frame(ws.OpText, true, "abc"): "close 1007 encoding/hex: odd length hex string",
		echo("binary"):                "close 1003 binary frame: send each Command as a text message",
	} {
		c := connect()
		c.write(input)
		c.expect(want)
	}
}

// invertedStream and invertedConn are the two ends of a transport that inverts every bit.
type (
	invertedStream struct{ transport.Stream }
	invertedConn   struct{ net.Conn }
)

func invert(buf []byte) []byte {
	for i := range buf {
		buf[i] ^= 0xff
	}
	return buf
}

func (s invertedStream) Write(buf []byte) (int, error) {
	return s.Stream.Write(invert(bytes.Clone(buf)))
}
func (c invertedConn) Write(buf []byte) (int, error) { return c.Conn.Write(invert(bytes.Clone(buf))) }

func (s invertedStream) Read(buf []byte) (int, error) {
	n, err := s.Stream.Read(buf)
	return len(invert(buf[:n])), err
}

func (c invertedConn) Read(buf []byte) (int, error) {
	n, err := c.Conn.Read(buf)
	return len(invert(buf[:n])), err
}

func TestAnotherTransportCarriesClientsThroughAHandover(t *testing.T) {
	t.Parallel()
	inverted := func(c *Config) {
		c.transport = func(socket poll.Socket, saved *state.SavedConnection) transport.Stream {
			return invertedStream{plain.Open(socket, saved)}
		}
	}
	server := newFakeServer(t)
	old := start(t, server, inverted)
	c := newClient(t, invertedConn{old.dial().conn})
	c.write(handshake)
	c.expectHTTP(http.StatusSwitchingProtocols, "")
	c.expectAlive()

	launch(t, server, inverted, takeOverFrom(old)).awaitRole(state.Role_ROLE_SERVING, 1)
	c.expectAlive()
	c.write(frame(ws.OpClose, true, ""))
	c.expect("close 0")
	c.expectEOF()
}
