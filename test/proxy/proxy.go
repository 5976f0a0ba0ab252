// Package proxy is a TCP proxy that injects faults. It knows nothing of the protocols that it carries.
//
// Every fault ends by itself, and never leaves a connection open with bytes missing from its middle. Any goroutine may
// inject one; only the test's may call [Proxy.Forward].
package proxy

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/test/testenv"
)

// socketBuffer keeps the proxy from holding much, so that a server notices a client that has stopped reading.
const socketBuffer = 128 << 10

// Direction is one way through a proxy.
type Direction int

// The directions.
const (
	Up   Direction = iota // from the client, which dialled
	Down                  // to the client
)

// A Limit cuts a connection as soon as either direction has carried its number of bytes.
type Limit struct {
	Bytes [2]int64 // by Direction
	Reset bool     // The client gets an RST instead of a FIN.
}

// Stats is what a proxy has done so far.
type Stats struct {
	Open        int      // connections
	Bytes, Cuts [2]int64 // by Direction; the cuts are those that a Limit made

	LastDialError error
}

// A Proxy forwards any number of addresses, and a fault hits the connections of all. The zero value is ready for use.
type Proxy struct {
	// Limit, unless it is nil, is called for each connection in the order in which they are accepted.
	Limit func() Limit

	mu                     sync.Mutex
	links                  map[*link]struct{}
	stats                  Stats
	stallUntil, delayUntil time.Time
	delayBy                time.Duration
}

// A link is one proxied connection.
type link struct {
	to    [2]*net.TCPConn // where each direction is written
	limit Limit

	// The proxy's mutex guards the rest.
	ending  bool    // A fault is closing it. Until then neither end hears of the other's close.
	discard [2]bool // What is read in that direction is not passed on.
}

// Forward listens on one address and forwards to another, until stop or the end of the test. If rewrite is not nil, it
// edits in place what goes down.
func (p *Proxy) Forward(t testing.TB, from, to string, rewrite func([]byte)) (stop func()) {
	t.Helper()
	listener, err := net.Listen("tcp", from)
	testenv.Check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			l := &link{to: [2]*net.TCPConn{Down: conn.(*net.TCPConn)}, limit: Limit{Bytes: [2]int64{math.MaxInt64, math.MaxInt64}}}
			if p.Limit != nil {
				l.limit = p.Limit()
			}
			running.Go(func() { p.serve(ctx, l, to, rewrite) })
		}
	})
	stop = func() {
		_ = listener.Close()
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func (p *Proxy) serve(ctx context.Context, l *link, to string, rewrite func([]byte)) {
	defer l.to[Down].Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", to)
	if err != nil {
		p.locked(func() { p.stats.LastDialError = err })
		return
	}
	defer server.Close()
	l.to[Up] = server.(*net.TCPConn)
	_, _ = l.to[Up].SetReadBuffer(socketBuffer), l.to[Down].SetWriteBuffer(socketBuffer) // These fail only once closed.
	defer context.AfterFunc(ctx, l.reset)()
	p.locked(func() {
		if p.links == nil {
			p.links = map[*link]struct{}{}
		}
		p.links[l] = struct{}{}
	})
	defer p.locked(func() { delete(p.links, l) })

	var up sync.WaitGroup
	up.Go(func() { p.copy(ctx, l, Up, nil) })
	p.copy(ctx, l, Down, rewrite)
	up.Wait()
}

// copy carries one direction of a link until it ends.
func (p *Proxy) copy(ctx context.Context, l *link, way Direction, rewrite func([]byte)) {
	buf := make([]byte, 32<<10)
	for left := l.limit.Bytes[way]; left > 0; {
		size, err := l.to[1-way].Read(buf[:min(left, int64(len(buf)))])
		left -= int64(size)
		var wait time.Duration
		var ending, discard bool
		p.locked(func() {
			p.stats.Bytes[way] += int64(size)
			ending, discard, wait = l.ending, l.discard[way], time.Until(p.stallUntil)
			if time.Now().Before(p.delayUntil) {
				wait = max(wait, p.delayBy)
			}
		})
		testenv.Sleep(ctx, wait)

		if err == nil && !discard {
			if rewrite != nil {
				rewrite(buf[:size])
			}
			_, err = l.to[way].Write(buf[:size])
		}
		switch {
		case err == nil:
			continue
		case ending:
		case errors.Is(err, io.EOF):
			_ = l.to[way].CloseWrite()
		case !errors.Is(err, net.ErrClosed):
			// One end has broken. What is on its way to the other, such as a close frame, still gets there.
			_, _ = l.to[way].CloseWrite(), l.to[1-way].CloseRead()
		}
		return
	}

	// The limit has been reached. A link counts as one cut, even if both directions reach theirs.
	if l.limit.Reset {
		_ = l.to[Down].SetLinger(0)
	}
	if l.to[Down].Close() == nil {
		p.locked(func() { p.stats.Cuts[way]++ })
	}
	_ = l.to[Up].Close()
}

// reset ends both connections at once, and discards what they have not sent.
func (l *link) reset() {
	for _, conn := range l.to {
		_, _ = conn.SetLinger(0), conn.Close()
	}
}

func (p *Proxy) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *Proxy) eachLink(do func(*link)) {
	p.locked(func() {
		for l := range p.links {
			do(l)
		}
	})
}

// Stats returns the figures so far.
func (p *Proxy) Stats() (s Stats) {
	p.locked(func() { s, s.Open = p.stats, len(p.links) })
	return s
}

// Cut resets every connection.
func (p *Proxy) Cut() { p.eachLink((*link).reset) }

// Stall passes nothing on for at least d, and then all of it.
func (p *Proxy) Stall(d time.Duration) {
	p.locked(func() { p.stallUntil = time.Now().Add(max(d, time.Until(p.stallUntil))) })
}

// Delay holds back each read by the given time, for d.
func (p *Proxy) Delay(by, d time.Duration) {
	p.locked(func() { p.delayBy, p.delayUntil = by, time.Now().Add(d) })
}

// Discard drops one direction of every connection and lets the other pass. After d it resets them, since no protocol
// survives missing bytes. With halfClose, the end that gets nothing more is sent a FIN at once.
func (p *Proxy) Discard(way Direction, d time.Duration, halfClose bool) {
	p.eachLink(func(l *link) {
		l.ending, l.discard[way] = true, true
		time.AfterFunc(d, l.reset)
		if halfClose {
			_ = l.to[way].CloseWrite()
		}
	})
}
