package gateway

import (
	"errors"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/handover"
	"github.com/holdfast-im/holdfast/gateway/internal/record"
)

func TestTLSConnectionsCrossAHandoverAndComeBack(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	old := start(t, server, withTLS(t), func(c *Config) { c.handoverWait = time.Hour })

	midRecord := old.loginTLS("mid-record")
	midRecord.socket.passes = 0
	midRecord.write(echo("whole again"))
	midRecord.release(9)
	old.awaitConn("half a record to read", func(c *conn) bool { return len(c.save().GetTls().GetUnread()) == 9 })
	slow := old.loginTLS("slow", "s")
	old.push(batchOf(server.add("s", 100, 50000)...))
	old.awaitConn("half a record to write", func(c *conn) bool { return c.output.Blocked() && c.transport.Pending().Output })
	midRequest := old.dialTLS()
	midRequest.write(handshake[:20])
	midHandshake := old.stallTLS()
	var idle []*tlsClient
	for range 100 {
		idle = append(idle, old.loginTLS("idle"))
	}

	next := launch(t, server, withTLS(t), takeOverFrom(old))
	next.await("all but one to move", func(s *state.GatewayStatus) bool { return s.GetConnections() == 103 })
	midHandshake.release(-1)
	next.awaitRole(state.Role_ROLE_SERVING, 104)
	midRecord.release(3)
	slow.expectEntries("s", 1, 10)
	for _, c := range append(idle, midHandshake.upgrade(), next.loginTLS("newcomer")) {
		c.expectAlive()
	}

	old.awaitRole(state.Role_ROLE_STANDBY, 0)
	old.setRole(serve)
	old.awaitRole(state.Role_ROLE_SERVING, 105)
	midRecord.release(-1)
	midRecord.expect("1000 whole again")
	slow.expectEntries("s", 11, 100)
	midRequest.write(handshake[20:])
	midRequest.expectHTTP(http.StatusSwitchingProtocols, "")
	for _, c := range idle {
		c.expectAlive()
	}
}

func TestHandoverDoesNotWaitForEverForATLSHandshake(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	old := start(t, server, withTLS(t))
	stalled := old.stallTLS()
	launch(t, server, withTLS(t), takeOverFrom(old)).awaitRole(state.Role_ROLE_SERVING, 0)
	stalled.expectError("EOF")
}

func TestTurningTLSOnAndOffLeavesOpenConnectionsAsTheyAre(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	before := start(t, server)
	plain := before.login("plain")
	on := launch(t, server, withTLS(t), takeOverFrom(before))
	on.awaitRole(state.Role_ROLE_SERVING, 1)
	secure := on.loginTLS("secure")
	plain.expectAlive()
	launch(t, server, takeOverFrom(on)).awaitRole(state.Role_ROLE_SERVING, 2)
	plain.expectAlive()
	secure.expectAlive()
}

func TestTLSConnectionHasOneOwnerWhenAHandoverFails(t *testing.T) {
	t.Parallel()
	for name, inDoubt := range map[string]bool{"the batch is refused": false, "no receipt comes": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t, newFakeServer(t), withTLS(t))
			c := g.loginTLS("alice")
			taker, err := handover.Dial(t.Context(), handover.Name(g.role.Addr()), testKeys)
			check(t, err)
			defer taker.Close()
			listener, handovers, err := taker.Request()
			check(t, err)
			listener.Close()
			handovers.Close()
			_ = taker.Receive(func(handover.Batch) error {
				if inDoubt {
					taker.Close()
				}
				return errors.New("no")
			})

			if !inDoubt {
				c.expectAlive()
			} else if c.expectError("EOF"); !c.socket.sawEOF {
				t.Error("the gateway sealed close_notify with a nonce that the other may have used")
			}
		})
	}
}

// Every later gateway must be able to take this connection over, so the file never changes. Its client speaks JSON over
// TLS. It is in the middle of a record, has asked for a key update, and is owed a pong, a reply and a refusal.
const fixtureV2 = "testdata/handover-v2.binpb"

func TestStateOfVersion2CarriesOn(t *testing.T) {
	t.Parallel()
	saved, err := os.ReadFile(fixtureV2)
	check(t, err)
	var m state.HandoverBatch
	check(t, proto.Unmarshal(saved, &m))
	socket, peer := socketPair(t)
	c := newClient(t, &recordConn{Conn: peer, records: fixtureRecords(), skip: 9})
	var batch handover.Batch
	batch.Add(socket, m.GetConnections()[0])
	start(t, newFakeServer(t)).group.Restore(batch)

	c.write(fixtureText)
	c.expect("pong left", `text {"type":1000,"data":"YQ=="}`, `text {"type":"UNKNOWN","code":3,"msg":"refused"}`, `text {"type":1001}`)
}

const fixtureText = "\x81\x8d\x00\x00\x00\x00" + `{"type":1001}`

// fixtureRecords returns the record layer of the fixture's client.
func fixtureRecords() *record.Conn {
	s := &record.State{Suite: 0x1303, ReadSeq: 3, WriteSeq: 5}
	for range 32 {
		s.WriteSecret, s.ReadSecret = append(s.WriteSecret, 1), append(s.ReadSecret, 2)
	}
	c := new(record.Conn)
	c.Restore(s)
	return c
}

// recordConn is the client's end of a TLS connection that is past its handshake.
type recordConn struct {
	net.Conn
	records *record.Conn
	skip    int // bytes of the first record that it has written already
	data    []byte
}

func (c *recordConn) Write(data []byte) (int, error) {
	sealed, err := c.records.Seal(nil, data)
	if err == nil {
		_, err = c.Conn.Write(sealed[c.skip:])
	}
	return len(data), err
}

func (c *recordConn) Read(buf []byte) (n int, err error) {
	for sealed := []byte{}; len(c.data) == 0 && err == nil; {
		n, err = c.Conn.Read(buf[:1])
		if sealed = append(sealed, buf[:n]...); record.Next(sealed) > 0 {
			c.data, err = c.records.Open(sealed)
			sealed = nil
		}
	}
	n = copy(buf, c.data)
	c.data = c.data[n:]
	return n, err
}
