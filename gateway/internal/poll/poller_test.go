package poll

import (
	"errors"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-im/holdfast/test/testenv"
)

// watched returns a poller, a socket that it watches, and the other end of that.
func watched(t *testing.T) (p *Poller, near, far Socket) {
	p, err := New()
	testenv.Check(t, err)
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	testenv.Check(t, err)
	near, far = Socket(pair[0]), Socket(pair[1])
	t.Cleanup(func() {
		near.Close()
		far.Close()
		testenv.Check(t, p.Close())
	})
	testenv.Check(t, p.Add(near, 7, Readable))
	return p, near, far
}

func TestAnEventEndsAWaitButNotASleep(t *testing.T) {
	p, near, far := watched(t)
	writeSoon := func() { time.AfterFunc(5*time.Millisecond, func() { _, _ = far.Write([]byte("x")) }) }
	writeSoon()
	deadline := time.Now().Add(50 * time.Millisecond)
	if testenv.Check(t, p.Sleep(deadline)); time.Now().Before(deadline) {
		t.Error("an event ended a sleep")
	}
	testenv.Check(t, p.Wait(time.Now().Add(time.Minute)))
	_, err := near.Read(make([]byte, 1))
	testenv.Check(t, err)

	writeSoon()
	deadline = time.Now().Add(time.Minute)
	if testenv.Check(t, p.Wait(deadline)); p.count != 1 || time.Now().After(deadline) {
		t.Error("an event did not end a wait that followed a sleep")
	}
}

func TestWakesCannotKeepASleeperFromItsSockets(t *testing.T) {
	p, _, far := watched(t)
	_, err := far.Write([]byte("x"))
	testenv.Check(t, err)

	later := time.Now().Add(time.Hour)
	sleep := func(deadline time.Time) int {
		p.Wake()
		testenv.Check(t, p.Sleep(deadline))
		return p.count
	}
	if sleep(later) != 0 {
		t.Error("it looked before its deadline")
	}
	if sleep(time.Now().Add(20*time.Millisecond)) == 0 {
		testenv.Eventually(t, "a look at the earlier deadline", func() error {
			if sleep(later) == 0 {
				return errors.New("it has not looked")
			}
			return nil
		})
	}
}
