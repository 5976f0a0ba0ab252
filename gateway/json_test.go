package gateway

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gobwas/ws"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	jsoncodec "github.com/holdfast-im/holdfast/gateway/internal/codec/json"
)

func (r *running) connectJSON() *client {
	r.t.Helper()
	c := r.dial()
	c.write(withHeader("Sec-WebSocket-Protocol: " + protocol.SubprotocolJSON))
	c.expectHTTP(http.StatusSwitchingProtocols, "")
	return c
}

func text(message string) string { return frame(ws.OpText, true, message) }

func TestJSONRefusalsKeepTheirPlaceThroughAHandover(t *testing.T) {
	t.Parallel()
	const missing = `"code":3,"msg":"type is missing: give a name such as \"LOGIN\", or a number"`
	server := newFakeServer(t)
	old := start(t, server)
	c, release := old.connectJSON(), server.hold("a")
	c.write(text(`{"request_id": 1}`), text(`{"type": 1000, "data": "YQ=="}`), text(`{"request_id": 2}`), text(`{"request_id": 3}`), text(`{"type": 1001}`))
	c.expect(`text {"type":"UNKNOWN",` + missing + `,"request_id":1}`)
	server.awaitCall(`\x01a`)

	launch(t, server, takeOverFrom(old)).awaitRole(state.Role_ROLE_SERVING, 1)
	release()
	c.expect(`text {"type":1000,"data":"YQ=="}`,
		`text {"type":"UNKNOWN",`+missing+`,"request_id":2}`, `text {"type":"UNKNOWN",`+missing+`,"request_id":3}`, `text {"type":1001}`)
}

func TestJSONClosesOnlyForWhatWebSocketForbids(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), func(c *Config) { c.MaxMessageBytes = 1000 })
	for input, want := range map[string]string{
		text("\xff"):                    "close 1007 a text message is not valid UTF-8",
		text(strings.Repeat(" ", 1001)): "close 1009 message is over 1000 bytes",
		echo("binary"):                  "close 1003 binary frame: send each Command as a text message",
	} {
		c := g.connectJSON()
		c.write(input)
		c.expect(want)
	}
}

func TestJSONOfManyValuesUsesUpTheClientsRate(t *testing.T) {
	t.Parallel()
	l := newIdleLoop(t)
	c := l.newOpenConn("alice")
	c.codec = jsoncodec.Codec
	c.parse([]byte(strings.Repeat(text(`{"type": "WATCH", "data": {"add": [`+strings.Repeat(`"",`, 1900)+`""]}}`), 10)))
	if taken := len(c.commands.Send(l.clock.Now)); taken != 7 { // Each counts as 30 of the 200 that may come at once.
		t.Errorf("%d were taken", taken)
	}
}
