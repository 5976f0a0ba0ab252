package load

import (
	"context"
	"fmt"
	"sync/atomic"
)

// A Client is one kind of connection to the server. It reports what arrives to its [User].
type Client interface {
	// Connect logs in, and fails if that takes too long. It may be called again after Close.
	Connect(ctx context.Context) error
	// Busy reports that the client has no room for a message with this envelope. The flow then misses its turn.
	Busy(envelope Message) bool
	// Send sends messages in order, and does not wait for replies. It must not keep the slice or the contents.
	Send(messages []Message)
	// Close disconnects, also after a failed Connect.
	Close()
}

// A User is the generator's account of one client: what it has sent and what it must receive.
type User struct {
	ID string
	// Client may be replaced until the user first connects.
	Client Client
	// Groups are the IDs of those that a bare client is a member of, and so follows. They may be set until it first connects.
	Groups []string

	gen              *Generator
	index            int
	rights           rights
	sends, connected bool
	unanswered       atomic.Int64        // messages without a reply
	trackers         map[uint32]*tracker // by flow; they belong to the client while it is connected
}

// AddUser adds a user with a bare client that is not yet connected.
func (g *Generator) AddUser(id string) *User {
	u := &User{ID: id, gen: g, index: len(g.Users), trackers: map[uint32]*tracker{}}
	u.Client = &bareClient{User: u}
	g.Users = append(g.Users, u)
	return u
}

// URL returns the gateway that the user is assigned to.
func (u *User) URL() string { return u.gen.URLs[u.index%len(u.gen.URLs)] }

// Token returns a new token for the user.
func (u *User) Token() (string, error) {
	token, err := u.gen.Signer.token(u.ID, u.rights)
	if err != nil {
		return "", fmt.Errorf("sign a token: %w", err)
	}
	return token, nil
}

// connect also makes due all that was sent to the user while it was away.
func (u *User) connect(ctx context.Context) error {
	for id, t := range u.trackers {
		u.gen.pendingDeliveries.Add(int64(u.gen.Flows[id].sent.Load()) - t.seen())
	}
	u.connected = true
	return u.Client.Connect(ctx)
}

// Acknowledge records the final reply to one of the user's messages.
func (u *User) Acknowledge() {
	if u.gen.decrement(&u.unanswered) {
		u.gen.arrived(&u.gen.pendingAcks)
	}
}

// Discontinuity records that one of the user's streams did not continue from where it was.
func (u *User) Discontinuity() { u.gen.fault(&u.gen.faults.Discontinuities) }

// Receive records a delivery. Calls for one user must not overlap.
func (u *User) Receive(sender string, content []byte) {
	if s, t := u.identify(content); t == nil || u.gen.Flows[s.flow].Sender != sender {
		u.gen.fault(&u.gen.faults.Corrupt)
	} else {
		u.count(s, t, true)
	}
}

// identify reads a message's stamp. The tracker is nil unless that message has been sent to this user.
func (u *User) identify(content []byte) (stamp, *tracker) {
	s, intact := readStamp(content, u.gen.MessageBytes)
	if t := u.trackers[s.flow]; intact && t != nil && s.number < u.gen.Flows[s.flow].sent.Load() {
		return s, t
	}
	return s, nil
}

// count checks an identified message for repeats and order, and adds it to the phase's figures.
func (u *User) count(s stamp, t *tracker, timed bool) {
	g := u.gen
	switch t.see(s.number) {
	case repeated:
		g.fault(&g.faults.Repeated)
		return
	case late:
		g.fault(&g.faults.Reordered)
	case fresh:
	}
	c := g.counters.Load()
	c.delivered.Add(1)
	if timed {
		c.latency.Add(g.now() - s.due)
	}
	g.arrived(&g.pendingDeliveries)
}
