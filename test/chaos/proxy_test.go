package chaos

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"
)

// direction is one way through a proxy.
type direction int

const (
	up   direction = iota // from whoever dialled
	down                  // to whoever dialled
)

// network is the proxies on one kind of link, which a fault hits together. Its
// faults end by themselves, and any goroutine may start one.
type network struct {
	t    testing.TB
	name string

	mu         sync.Mutex
	links      map[*link]struct{}
	stallUntil time.Time
	delayUntil time.Time
	delayBy    time.Duration
}

// link is one proxied connection.
type link struct {
	to [2]*net.TCPConn // where each direction is written

	// The network's mutex guards the rest.
	doomed bool    // a timer closes it; until then neither end hears of the other's close
	muted  [2]bool // what is read in that direction is discarded
}

func newNetwork(t testing.TB, name string) *network {
	return &network{t: t, name: name, links: map[*link]struct{}{}}
}

// proxy forwards from one address to another until stop or the end of the test.
// If rewrite is not nil, it edits in place what goes down.
func (n *network) proxy(from, to string, rewrite func([]byte)) (stop func()) {
	n.t.Helper()
	listener, err := net.Listen("tcp", from)
	must(n.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() { n.serve(ctx, conn.(*net.TCPConn), to, rewrite) })
		}
	})
	stop = sync.OnceFunc(func() {
		_ = listener.Close()
		cancel()
		wg.Wait()
	})
	n.t.Cleanup(stop)
	return stop
}

func (n *network) serve(ctx context.Context, dialler *net.TCPConn, to string, rewrite func([]byte)) {
	target, err := new(net.Dialer).DialContext(ctx, "tcp", to)
	if err != nil {
		_ = dialler.Close()
		return
	}
	l := &link{to: [2]*net.TCPConn{up: target.(*net.TCPConn), down: dialler}}
	defer context.AfterFunc(ctx, l.reset)()
	n.locked(func() { n.links[l] = struct{}{} })

	var wg sync.WaitGroup
	wg.Go(func() { n.pump(ctx, l, up, nil) })
	n.pump(ctx, l, down, rewrite)
	wg.Wait()
	n.locked(func() { delete(n.links, l) })
	_, _ = dialler.Close(), target.Close()
}

func (n *network) pump(ctx context.Context, l *link, way direction, rewrite func([]byte)) {
	buf := make([]byte, 32<<10)
	for {
		size, err := l.to[1-way].Read(buf)
		var wait time.Duration
		var doomed, muted bool
		n.locked(func() {
			doomed, muted, wait = l.doomed, l.muted[way], time.Until(n.stallUntil)
			if time.Now().Before(n.delayUntil) {
				wait = max(wait, n.delayBy)
			}
		})
		sleep(ctx, wait)

		if err == nil && !muted {
			if rewrite != nil {
				rewrite(buf[:size])
			}
			_, err = l.to[way].Write(buf[:size])
		}
		switch {
		case err == nil:
			continue
		case doomed:
		case errors.Is(err, io.EOF):
			_ = l.to[way].CloseWrite()
		case !errors.Is(err, net.ErrClosed):
			// What is on its way to the other end, such as a close frame, still gets there.
			_ = l.to[way].CloseWrite()
			_ = l.to[1-way].CloseRead()
		}
		return
	}
}

// reset ends both connections at once, and discards what they have not sent.
func (l *link) reset() {
	for _, conn := range l.to {
		_ = conn.SetLinger(0)
		_ = conn.Close()
	}
}

func (n *network) locked(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
}

func (n *network) each(do func(*link)) {
	n.locked(func() {
		for l := range n.links {
			do(l)
		}
	})
}

// cut resets every connection.
func (n *network) cut() { n.each((*link).reset) }

// stall passes nothing for d, and then all of it.
func (n *network) stall(d time.Duration) {
	n.locked(func() {
		if until := time.Now().Add(d); until.After(n.stallUntil) {
			n.stallUntil = until
		}
	})
}

// delay holds back whatever is read, for d.
func (n *network) delay(by, d time.Duration) {
	n.locked(func() { n.delayBy, n.delayUntil = by, time.Now().Add(d) })
}

// swallow discards one direction of every connection and lets the other pass.
// After d it resets them, as no protocol survives a hole.
func (n *network) swallow(way direction, d time.Duration) {
	n.each(func(l *link) { l.doom(way, d) })
}

// halfClose is swallow, but the end that gets nothing more is sent a FIN.
func (n *network) halfClose(way direction, d time.Duration) {
	n.each(func(l *link) {
		l.doom(way, d)
		_ = l.to[way].CloseWrite()
	})
}

func (l *link) doom(way direction, d time.Duration) {
	l.doomed, l.muted[way] = true, true
	time.AfterFunc(d, l.reset)
}

// sleep reports false if ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}

// onHost returns addr with another loopback address for its host.
func onHost(host, addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return net.JoinHostPort(host, port)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
