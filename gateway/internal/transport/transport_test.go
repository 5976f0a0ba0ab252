package transport_test

import (
	"errors"
	"io"
	"maps"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/gateway/internal/transport"
	"github.com/holdfast-im/holdfast/gateway/internal/transport/plain"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var check = testenv.Check

func pair(t *testing.T) (*transport.Conn, poll.Socket) {
	t.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	t.Cleanup(poll.Socket(fds[0]).Close)
	t.Cleanup(poll.Socket(fds[1]).Close)
	return &transport.Conn{Stream: plain.Open(poll.Socket(fds[0]), nil)}, poll.Socket(fds[1])
}

func TestShutdownWaitsForTheClientToFinish(t *testing.T) {
	c, client := pair(t)
	buf := make([]byte, 10)
	if n, err := c.Read(buf); n != 0 || err != nil {
		t.Fatalf("with nothing to read: %d, %v", n, err)
	}
	_, err := c.Write([]byte("bye"))
	check(t, err)
	if c.Shutdown() {
		t.Error("it is done although the client may still send")
	}
	n, _ := client.Read(buf)
	if _, err := client.Read(buf); string(buf[:n]) != "bye" || !errors.Is(err, io.EOF) {
		t.Errorf("the client got %q and %v", buf[:n], err)
	}
	check(t, client.CloseWrite())
	if _, err := c.Read(buf); !errors.Is(err, io.EOF) || !c.Shutdown() {
		t.Errorf("it is not done after %v", err)
	}
}

func TestOnlyWatchedEventsAreReported(t *testing.T) {
	c, client := pair(t)
	poller, err := poll.New()
	check(t, err)
	defer poller.Close()
	check(t, c.Register(poller, 7))
	check(t, client.CloseWrite())
	expect := func(read, write bool, want poll.Events) {
		t.Helper()
		check(t, c.Watch(poller, 7, read, write))
		check(t, poller.Wait(time.Now()))
		if got := maps.Collect(poller.Ready)[7]; got != want {
			t.Errorf("watching read %t and write %t gave %b, want %b", read, write, got, want)
		}
	}
	expect(true, false, poll.Readable)
	expect(false, true, poll.Writable)
	_, _ = c.Read(make([]byte, 1))
	expect(true, false, 0) // The end of the input is reported only until it has been read.
}
