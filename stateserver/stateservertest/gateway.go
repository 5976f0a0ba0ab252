package stateservertest

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/command"
	"github.com/holdfast-im/holdfast/stateserver/internal/push"
)

const (
	gatewayID   = "stateservertest"
	closeNormal = 1000
)

// gateway does the part of a gateway's work that commands depend on: it keeps each connection's session, holds a lease,
// and closes the connections that the server evicts. It calls the router directly. The real gateway needs Linux.
type gateway struct {
	ctx    context.Context //nolint:containedctx // the life of the calls
	router *command.Router
	hello  *state.Hello
	pushes *push.Link

	mu     sync.Mutex // also held while sessions are renewed, so that a renewal cannot bring back a released one
	open   map[uint64]*connection
	lastID uint64
	serial uint64 // of the lease
}

// connection is guarded by its gateway's lock.
type connection struct {
	id        uint64
	user      string
	session   []byte
	closeCode int
}

func (c *connection) named() *state.Session {
	return &state.Session{ConnectionId: c.id, Uid: c.user, Session: c.session}
}

// startGateway returns a gateway that lasts until the test ends.
func startGateway(t testing.TB, router *command.Router) *gateway {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	g := &gateway{
		ctx: ctx, router: router, open: map[uint64]*connection{},
		// A lease needs an address, but the server dials none while a link is attached.
		hello:  &state.Hello{GatewayId: gatewayID, PushAddress: "127.0.0.1:0", TakesPushes: true},
		pushes: router.Hub.Attach(gatewayID),
	}
	var renewals sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		renewals.Wait()
	})
	check(t, "take a lease", g.renew())
	renewals.Go(func() {
		for tick := time.Tick(state.LeaseInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				_ = g.renew() // The server logs a failure of the store, and the lease outlasts several attempts.
			}
		}
	})
	return g
}

// renew keeps the lease and the sessions alive, so that users stay online however long a test takes.
func (g *gateway) renew() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.takeEvictions()
	g.serial++
	if _, err := g.router.Lease(g.ctx, g.hello, &state.LeaseRequest{Serial: g.serial}); err != nil {
		return err
	}
	request := &state.RenewRequest{}
	for _, c := range g.open {
		if c.user != "" {
			request.Sessions = append(request.Sessions, c.named())
		}
	}
	response, err := g.router.Renew(g.ctx, gatewayID, request)
	g.evict(response.GetEvictions())
	return err
}

func (g *gateway) connect() *Client {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lastID++
	c := &connection{id: g.lastID}
	g.open[c.id] = c
	return &Client{Address: "192.0.2.1", gateway: g, conn: c}
}

// current returns a copy of a connection, after the evictions so far.
func (g *gateway) current(c *connection) connection {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.takeEvictions()
	return *c
}

// receive runs a command and returns its reply. Only one may run at a time for a connection.
func (g *gateway) receive(c *connection, address string, cmd *protocol.Command) (*protocol.Command, error) {
	before := g.current(c)
	if before.closeCode != 0 {
		return nil, fmt.Errorf("stateservertest: the connection has been closed with code %d", before.closeCode)
	}
	payload, err := proto.Marshal(cmd)
	if err != nil {
		return nil, err
	}
	response, tail, err := g.router.Receive(g.ctx, g.hello, &state.ReceiveMessageRequest{
		GatewayId: gatewayID, ConnectionId: c.id, Uid: before.user, Session: before.session, ClientAddress: address, Payload: [][]byte{payload},
	})
	if err != nil {
		return nil, err
	}
	g.apply(c, response)
	reply := &protocol.Command{}
	return reply, proto.Unmarshal(append(response.GetResponsePayload()[0], tail...), reply)
}

func (g *gateway) apply(c *connection, response *state.ReceiveMessageResponse) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if user := response.GetBoundUserId(); user != "" {
		c.user = user
	}
	if session := response.GetSession(); len(session) > 0 {
		c.session = session
	}
	if disconnect := response.GetDisconnect(); disconnect != nil {
		g.close(c, int(disconnect.GetCode()))
	}
}

// hangUp closes a connection from the client's side.
func (g *gateway) hangUp(c *connection) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.takeEvictions()
	g.close(c, closeNormal)
}

// takeEvictions empties the queue of pushes. Like the methods below, it needs the lock.
func (g *gateway) takeEvictions() {
	for batch := g.pushes.Take(); batch != nil; batch = g.pushes.Take() {
		g.evict(batch.GetEvictions())
	}
}

func (g *gateway) evict(evictions []*state.Eviction) {
	for _, e := range evictions {
		if c := g.open[e.GetConnectionId()]; c != nil {
			g.close(c, int(e.GetDisconnect().GetCode()))
		}
	}
}

func (g *gateway) close(c *connection, code int) {
	if c.closeCode != 0 {
		return
	}
	c.closeCode = code
	delete(g.open, c.id)
	if c.user != "" {
		// This fails only once the test has ended.
		_, _ = g.router.Release(g.ctx, gatewayID, &state.ReleaseRequest{Sessions: []*state.Session{c.named()}})
	}
}
