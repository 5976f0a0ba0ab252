package proxy

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/test/testenv"
)

// connect returns both ends of a connection through the proxy, after one byte has gone up.
func connect(t *testing.T, p *Proxy) (client, server net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", testenv.FreeAddr(t))
	testenv.Check(t, err)
	defer listener.Close()
	addr := testenv.FreeAddr(t)
	p.Forward(t, addr, listener.Addr().String(), nil)
	client, err = net.Dial("tcp", addr)
	testenv.Check(t, err)
	server, err = listener.Accept()
	testenv.Check(t, err)
	for _, conn := range []net.Conn{client, server} {
		t.Cleanup(func() { _ = conn.Close() })
		testenv.Check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	}
	pass(t, client, server)
	return client, server
}

func pass(t *testing.T, from, to net.Conn) {
	t.Helper()
	_, err := from.Write([]byte{1})
	testenv.Check(t, err)
	_, err = to.Read(make([]byte, 1))
	testenv.Check(t, err)
}

func TestFaultsEndAConnectionAsTheySay(t *testing.T) {
	limit := func(reset bool) func() Limit {
		return func() Limit { return Limit{Bytes: [2]int64{Up: 100, Down: 3}, Reset: reset} }
	}
	for name, tc := range map[string]struct {
		limit  func() Limit
		inject func(*Proxy)
		want   string // what the client gets of "hello"
		err    error
		cuts   int64
	}{
		"a limit":          {limit: limit(false), want: "hel", cuts: 1},
		"a limit with RST": {limit: limit(true), want: "hel", err: syscall.ECONNRESET, cuts: 1},
		"a cut":            {inject: (*Proxy).Cut, err: syscall.ECONNRESET},
		"discarding":       {inject: func(p *Proxy) { p.Discard(Down, 20*time.Millisecond, false) }, err: syscall.ECONNRESET},
		"a half-close":     {inject: func(p *Proxy) { p.Discard(Down, time.Hour, true) }},
	} {
		t.Run(name, func(t *testing.T) {
			p := &Proxy{Limit: tc.limit}
			client, server := connect(t, p)
			if tc.inject != nil {
				tc.inject(p)
			}
			_, _ = server.Write([]byte("hello")) // It fails after a cut.
			if got, err := io.ReadAll(client); string(got) != tc.want || !errors.Is(err, tc.err) {
				t.Errorf("the client got %q and %v, want %q and %v", got, err, tc.want, tc.err)
			}
			testenv.Eventually(t, "the count of cuts", func() error {
				if p.Stats().Cuts != [2]int64{Down: tc.cuts} {
					return errors.New("it is wrong")
				}
				return nil
			})
		})
	}
}

func TestStallAndDelayLoseNothing(t *testing.T) {
	const d = 50 * time.Millisecond
	for name, inject := range map[string]func(*Proxy){
		"a stall":                       func(p *Proxy) { p.Stall(d) },
		"a stall, and then a short one": func(p *Proxy) { p.Stall(d); p.Stall(0) },
		"a delay":                       func(p *Proxy) { p.Delay(d, time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			p := new(Proxy)
			client, server := connect(t, p)
			began := time.Now()
			inject(p)
			pass(t, server, client)
			if took, stats := time.Since(began), p.Stats(); took < d || stats != (Stats{Open: 1, Bytes: [2]int64{1, 1}}) {
				t.Errorf("a byte took %v, and the figures are %+v", took, stats)
			}
		})
	}
}
