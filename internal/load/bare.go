package load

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

	"github.com/holdfast-im/holdfast/api/protocol"
)

// A bareClient is a WebSocket that speaks the generator's Protocol, and the Handler of what arrives on it. It repairs
// nothing, so a connection that ends fails the run. It keeps its positions after Close, in order to resume.
type bareClient struct {
	*User
	streams []stream // the inbox, its groups, then perhaps a topic; they belong to the reader while there is one

	socket  *Socket       // nil while it is not connected
	live    chan struct{} // closed when every stream has been replayed
	done    chan struct{} // closed when the reader has returned
	closing atomic.Bool
}

type stream struct {
	Position
	live bool
}

// Connect returns when the client's streams are live.
func (c *bareClient) Connect(ctx context.Context) error {
	g := c.gen
	token, err := c.Token()
	if err != nil {
		return err
	}
	var source netip.Addr
	if len(g.Sources) > 0 {
		source = g.Sources[c.index/len(g.URLs)%len(g.Sources)] // so that each source meets each URL
	}
	if c.socket, err = Dial(ctx, c.URL(), source, g.Config); err != nil {
		return fmt.Errorf("connect: %w", err)
	}

	if c.streams == nil {
		c.streams = []stream{{Position: Position{Stream: g.Protocol.Inbox(c.ID)}}}
		for _, group := range c.Groups {
			c.streams = append(c.streams, stream{Position: Position{Stream: protocol.KindGroup.Stream(group)}})
		}
		if topic := c.rights.subscribe; topic != "" {
			c.streams = append(c.streams, stream{Position: Position{Stream: g.Protocol.Topic(topic)}})
		}
	}
	resume := make([]Position, 1+len(c.Groups))
	for i := range resume {
		resume[i] = c.streams[i].Position
	}
	hello := AppendFrame(nil, ws.OpBinary, g.Protocol.AppendLogin(nil, token, resume))
	for _, topic := range c.streams[len(resume):] {
		hello = AppendFrame(hello, ws.OpBinary, g.Protocol.AppendSubscribe(nil, topic.Stream))
	}
	c.live, c.done = make(chan struct{}), make(chan struct{})
	c.closing.Store(false)
	g.connections.Add(1)
	go c.read()
	c.write(hello)

	select {
	case <-c.live:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(g.Timeout):
		return fmt.Errorf("a login took more than %v", g.Timeout)
	}
}

// Busy is never true, so that a server which falls behind is still sent all that is due.
func (*bareClient) Busy(Message) bool { return false }

// Send writes all messages at once.
func (c *bareClient) Send(messages []Message) {
	g := c.gen
	g.frames = g.frames[:0]
	for _, m := range messages {
		g.payload = g.Protocol.AppendSend(g.payload[:0], m)
		g.frames = AppendFrame(g.frames, ws.OpBinary, g.payload)
	}
	c.write(g.frames)
}

func (c *bareClient) sendHeartbeat() {
	if payload := c.gen.Protocol.AppendHeartbeat(nil); len(payload) > 0 && c.socket != nil {
		c.gen.pendingHeartbeats.Add(1)
		c.Answer(payload)
	}
}

// Close resets the connection, and returns once its reader has.
func (c *bareClient) Close() {
	if c.socket == nil {
		return
	}
	c.closing.Store(true)
	c.socket.Reset()
	<-c.done
	c.socket = nil
	for i := range c.streams {
		c.streams[i].live = false
	}
}

func (c *bareClient) read() {
	g := c.gen
	defer close(c.done)
	defer g.connections.Add(-1)
	for {
		payload, err := c.socket.Read()
		if err != nil {
			if !c.closing.Load() {
				g.fault(&g.faults.Dropped)
				g.abort(fmt.Errorf("a connection was dropped: %w", err))
			}
			return
		}
		if err := g.Protocol.Decode(payload, c); err != nil {
			g.abort(err)
			return
		}
	}
}

// write reports only a timeout. A broken connection is left to the reader, which may find out why it broke.
func (c *bareClient) write(frames []byte) {
	if err := c.socket.Write(frames); errors.Is(err, os.ErrDeadlineExceeded) {
		c.gen.abort(fmt.Errorf("the server read nothing from a connection for %v", c.gen.Timeout))
	}
}

func (c *bareClient) find(name []byte) *stream {
	for i := range c.streams {
		if c.streams[i].Stream == string(name) {
			return &c.streams[i]
		}
	}
	return nil
}

func (c *bareClient) Begin(name, epoch []byte, seq uint64, tag uint32) {
	s := c.find(name)
	if s == nil {
		return
	}
	if s.Epoch != "" && (s.Epoch != string(epoch) || s.Seq != seq) {
		c.Discontinuity()
	}
	s.Epoch, s.Seq, s.Tag = string(epoch), seq, tag
}

func (c *bareClient) Live(name []byte) {
	s := c.find(name)
	if s == nil || s.live {
		return
	}
	s.live = true
	if !slices.ContainsFunc(c.streams, func(s stream) bool { return !s.live }) {
		close(c.live)
	}
}

func (c *bareClient) Pass(name []byte, seq uint64, tag uint32) {
	if s := c.find(name); s != nil {
		c.advance(s, seq, tag)
	}
}

func (c *bareClient) advance(s *stream, seq uint64, tag uint32) {
	if seq != s.Seq+1 {
		c.Discontinuity()
	}
	s.Seq, s.Tag = seq, tag
}

func (c *bareClient) Deliver(name []byte, seq uint64, tag uint32, content []byte) {
	s := c.find(name)
	stamp, t := c.identify(content)
	if s == nil || t == nil {
		c.gen.fault(&c.gen.faults.Corrupt)
		return
	}
	c.advance(s, seq, tag)
	c.count(stamp, t, s.live) // A replayed message is not timed: it has waited for its receiver, not for the server.
}

func (c *bareClient) Heartbeat() { c.gen.arrived(&c.gen.pendingHeartbeats) }

func (c *bareClient) Answer(payload []byte) { c.write(AppendFrame(nil, ws.OpBinary, payload)) }

func (c *bareClient) Topic() []byte {
	if c.rights.subscribe == "" {
		return nil
	}
	return []byte(c.streams[len(c.streams)-1].Stream)
}
