package bench

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"
)

// A client is one user. It outlives its connections, so that it can resume.
type client struct {
	fleet *Fleet
	index int
	grant grant
	sends bool

	link *link // nil while it is away

	// While there is a link, its reader owns these.
	streams  []stream            // the inbox, then perhaps a topic
	trackers map[uint32]*tracker // by flow
}

type stream struct {
	Position
	live bool
}

// A link is one of a client's connections, and the Listener for it.
type link struct {
	*client
	socket  *socket
	live    chan struct{} // closed when every stream has been replayed
	done    chan struct{} // closed when the reader has returned
	leaving atomic.Bool
	asked   atomic.Int64 // messages without a reply
}

func (c *client) expect(f *flow) {
	if c.trackers == nil {
		c.trackers = map[uint32]*tracker{}
	}
	c.trackers[f.id] = new(tracker)
	f.receivers = append(f.receivers, c)
}

// connect logs in, and waits until the client's streams are live.
func (c *client) connect(ctx context.Context) error {
	f := c.fleet
	token, err := f.Signer.token(c.grant)
	if err != nil {
		return fmt.Errorf("sign a token: %w", err)
	}
	var source netip.Addr
	if len(f.Sources) > 0 {
		source = f.Sources[c.index/len(f.URLs)%len(f.Sources)] // so that each source meets each URL
	}
	socket, err := dial(ctx, f.URLs[c.index%len(f.URLs)], source, f.Dialect.Subprotocols(), f.Timeout)
	if err != nil {
		return fmt.Errorf("connect: %w", err)
	}

	hello := appendFrame(nil, ws.OpBinary, f.Dialect.AppendLogin(nil, token, c.streams[0].Position))
	for _, topic := range c.streams[1:] {
		hello = appendFrame(hello, ws.OpBinary, f.Dialect.AppendSubscribe(nil, topic.Stream))
	}
	for id, t := range c.trackers {
		f.owedDeliveries.Add(int64(f.flows[id].sent.Load()) - t.seen())
	}
	c.link = &link{client: c, socket: socket, live: make(chan struct{}), done: make(chan struct{})}
	f.connections.Add(1)
	go c.link.read()
	c.link.write(hello)

	select {
	case <-c.link.live:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(f.Timeout):
		return fmt.Errorf("a login took more than %v", f.Timeout)
	}
}

func (c *client) leave() {
	if c.link == nil {
		return
	}
	c.link.leaving.Store(true)
	c.link.socket.reset()
	<-c.link.done
	c.link = nil
	for i := range c.streams {
		c.streams[i].live = false
	}
}

func (l *link) read() {
	f := l.fleet
	defer close(l.done)
	defer f.connections.Add(-1)
	for {
		payload, err := l.socket.read()
		if err != nil {
			if !l.leaving.Load() {
				f.fault(&f.faults.Dropped)
				f.abort(fmt.Errorf("a connection was dropped: %w", err))
			}
			return
		}
		if err := f.Dialect.Decode(payload, l); err != nil {
			f.abort(err)
			return
		}
	}
}

// write leaves a broken connection to the reader, which may find out why it broke.
func (l *link) write(frames []byte) {
	if err := l.socket.write(frames); errors.Is(err, os.ErrDeadlineExceeded) {
		l.fleet.abort(fmt.Errorf("the server read nothing from a connection for %v", l.fleet.Timeout))
	}
}

func (l *link) find(name []byte) *stream {
	for i := range l.streams {
		if l.streams[i].Stream == string(name) {
			return &l.streams[i]
		}
	}
	return nil
}

func (l *link) Begin(name, epoch []byte, seq uint64, tag uint32) {
	s := l.find(name)
	if s == nil {
		return
	}
	if s.Epoch != "" && (s.Epoch != string(epoch) || s.Seq != seq) {
		l.fleet.fault(&l.fleet.faults.Discontinuities)
	}
	s.Epoch, s.Seq, s.Tag = string(epoch), seq, tag
}

func (l *link) Live(name []byte) {
	s := l.find(name)
	if s == nil || s.live {
		return
	}
	s.live = true
	if !slices.ContainsFunc(l.streams, func(s stream) bool { return !s.live }) {
		close(l.live)
	}
}

func (l *link) Deliver(name []byte, seq uint64, tag uint32, content []byte) {
	f := l.fleet
	stamp, intact := readStamp(content, f.MessageBytes)
	s, t := l.find(name), l.trackers[stamp.flow]
	if !intact || s == nil || t == nil || stamp.number >= f.flows[stamp.flow].sent.Load() {
		f.fault(&f.faults.Corrupt)
		return
	}
	if seq != s.Seq+1 {
		f.fault(&f.faults.Discontinuities)
	}
	s.Seq, s.Tag = seq, tag

	switch t.see(stamp.number) {
	case repeated:
		f.fault(&f.faults.Repeated)
		return
	case late:
		f.fault(&f.faults.Reordered)
	case fresh:
	}
	tally := f.tally.Load()
	tally.delivered.Add(1)
	if s.live { // A replayed message has waited for its receiver, not for the server.
		tally.latency.add(f.now() - stamp.due)
	}
	f.receive(&f.owedDeliveries)
}

func (l *link) Acknowledge() {
	if l.fleet.countOff(&l.asked) {
		l.fleet.receive(&l.fleet.owedAcks)
	}
}

func (l *link) Beat() { l.fleet.receive(&l.fleet.owedBeats) }

func (l *link) Answer(payload []byte) { l.write(appendFrame(nil, ws.OpBinary, payload)) }

func (l *link) Topic() []byte {
	if len(l.streams) < 2 {
		return nil
	}
	return []byte(l.streams[1].Stream)
}
