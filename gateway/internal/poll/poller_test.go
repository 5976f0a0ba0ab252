package poll

import (
	"errors"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestWakesCannotKeepASleeperFromItsSockets(t *testing.T) {
	p, err := New()
	testenv.Check(t, err)
	defer p.Close()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	testenv.Check(t, err)
	defer Socket(pair[0]).Close()
	defer Socket(pair[1]).Close()
	testenv.Check(t, p.Add(Socket(pair[0]), 7, Readable))
	_, err = Socket(pair[1]).Write([]byte("x"))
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
	if testenv.Check(t, p.Wait(later)); p.count != 1 {
		t.Errorf("a wait after sleeping found %d events", p.count)
	}
}
