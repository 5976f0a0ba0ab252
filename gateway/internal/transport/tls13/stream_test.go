package tls13

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/gateway/internal/record"
	"github.com/holdfast-im/holdfast/gateway/internal/transport"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var check = testenv.Check

// ends is a stream, and its client's socket and record layer.
type ends struct {
	transport.Stream
	t       *testing.T
	streams *Streams
	socket  poll.Socket
	client  record.Conn
}

func newEnds(t *testing.T) *ends {
	t.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	t.Cleanup(poll.Socket(fds[0]).Close)
	t.Cleanup(poll.Socket(fds[1]).Close)
	check(t, unix.SetsockoptInt(fds[0], unix.SOL_SOCKET, unix.SO_SNDBUF, 4096))
	up, down := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)
	e := &ends{t: t, streams: new(Streams), socket: poll.Socket(fds[1])}
	e.Stream = e.streams.Open(poll.Socket(fds[0]), savedOf(&record.State{Suite: tls.TLS_AES_128_GCM_SHA256, ReadSecret: up, WriteSecret: down}))
	e.client.Restore(&record.State{Suite: tls.TLS_AES_128_GCM_SHA256, ReadSecret: down, WriteSecret: up})
	return e
}

// move replaces the stream with one that is restored from it.
func (e *ends) move() {
	var saved state.SavedConnection
	e.Save(&saved)
	e.Stream = e.streams.Open(e.Socket(), saved.GetTls())
}

func (e *ends) seal(data string) []byte {
	sealed, err := e.client.Seal(nil, []byte(data))
	check(e.t, err)
	return sealed
}

func (e *ends) send(parts ...[]byte) {
	e.t.Helper()
	all := slices.Concat(parts...)
	if n, err := e.socket.Write(all); n < len(all) {
		e.t.Fatalf("wrote %d bytes, and %v", n, err)
	}
}

func (e *ends) expectRead(want string, wantErr error) {
	e.t.Helper()
	buf := make([]byte, 64<<10)
	if n, err := e.Read(buf); string(buf[:n]) != want || !errors.Is(err, wantErr) {
		e.t.Fatalf("read %.20q and %v, want %.20q and %v", buf[:n], err, want, wantErr)
	}
}

func TestRecordsMayBeCutAndMovedAnywhere(t *testing.T) {
	e := newEnds(t)
	for cut := 1; cut < len(newEnds(t).seal("second")); cut++ {
		first, second := e.seal("first"), e.seal("second")
		e.send(first, second[:cut])
		e.expectRead("first", nil)
		if e.move(); e.Pending().Input || e.Pending().InputBytes < cut {
			t.Fatalf("with %d bytes of a record: %+v", cut, e.Pending())
		}
		e.send(second[cut:], e.seal(", third"))
		e.expectRead("second, third", nil)
	}
	if e.Pending() != (transport.Pending{}) {
		t.Errorf("an idle stream holds %+v", e.Pending())
	}
}

func TestCloseNotifyComesAfterTheDataBeforeIt(t *testing.T) {
	e := newEnds(t)
	data := e.seal("last")
	alert, err := e.client.SealAlert(nil, record.CloseNotify)
	check(t, err)
	e.send(data, alert)
	e.expectRead("last", nil)
	if e.move(); !e.Pending().Input {
		t.Error("nothing says that there is more to read")
	}
	e.expectRead("", io.EOF)
}

func TestOneReadTakesFewEmptyRecords(t *testing.T) {
	e := newEnds(t)
	for range maxEmptyRecords {
		e.send(e.seal(""))
	}
	e.send(e.seal("data"))
	if e.expectRead("", nil); !e.Pending().Input {
		t.Error("nothing says that there is more to read")
	}
	e.expectRead("data", nil)
}

func TestAFullSocketLosesNothingAndEndsCleanly(t *testing.T) {
	e := newEnds(t)
	want := bytes.Repeat([]byte("0123456789"), 20000)
	var sealed []byte
	buf, blocked := make([]byte, 3000), 0
	for rest, readErr := want, error(nil); readErr == nil; {
		if len(rest) > 0 {
			e.move()
			n, err := e.Write(rest)
			if check(t, err); n == len(rest) {
				check(t, e.CloseWrite())
			} else if n == 0 {
				blocked++
			}
			rest = rest[n:]
		}
		if held := len(e.Stream.(*stream).unsent); held > record.MaxBytes {
			t.Fatalf("it holds %d bytes", held)
		}
		check(t, e.Flush())
		var n int
		n, readErr = e.socket.Read(buf)
		sealed = append(sealed, buf[:n]...)
	}

	var got []byte
	for n := record.Next(sealed); n > 0; n = record.Next(sealed) {
		data, _ := e.client.Open(sealed[:n])
		got, sealed = append(got, data...), sealed[n:]
	}
	if !bytes.Equal(got, want) || !e.client.Notified() || blocked == 0 {
		t.Errorf("got %d of %d bytes, blocked %d times; close_notify: %t", len(got), len(want), blocked, e.client.Notified())
	}
}

func TestOnlyActiveStreamsKeepTheirCiphers(t *testing.T) {
	e := newEnds(t)
	buf := make([]byte, 100)
	allocations := func(between func()) float64 {
		return testing.AllocsPerRun(5, func() {
			between()
			_, _ = e.Write([]byte("x"))
			_, _ = e.socket.Read(buf)
		})
	}
	var now time.Duration
	tick := func() { now += cipherIdle; e.streams.DropIdleCiphers(now) }
	if active, idle := allocations(tick), allocations(func() { tick(); tick() }); active >= idle {
		t.Errorf("a write allocates %v times on an active stream, and %v on an idle one", active, idle)
	}
	tick()
	if tick(); len(e.streams.withCiphers) > 0 {
		t.Error("an idle stream is still listed")
	}
}

func TestTicketKeysOverlapByADay(t *testing.T) {
	keys, now := clusterkey.Random(), time.Now()
	sealing := ticketKeys(keys, now)[0]
	for days, want := range map[int]bool{-2: false, -1: true, 0: true, 1: true, 2: false} {
		if got := slices.Contains(ticketKeys(keys, now.Add(time.Duration(days)*ticketPeriod)), sealing); got != want {
			t.Errorf("after %d days a ticket opens: %t", days, got)
		}
	}
	if slices.Contains(ticketKeys(clusterkey.Random(), now), sealing) {
		t.Error("another cluster opens our tickets")
	}
}
