//go:build sdk

package sdk

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/holdfast-im/holdfast/test/testenv"
)

var clients = []string{"go", "java", "js"}

func TestMain(m *testing.M) { testenv.Main(m, 4) }

// driver is a running driver and what it has printed.
type driver struct {
	*testenv.Process
	stdin io.WriteCloser

	mu      sync.Mutex
	partial []byte
	record  record
}

// record is a driver's lines. The maps hold them whole, by their second field.
type record struct {
	commits, sent          map[string][]string
	messages, acks, logins int
	arrivals               []arrival // of a driver under orders
	unexpected             []string
}

// arrival is a message that was committed.
type arrival struct{ stream, from string }

func startDriver(t *testing.T, cmd *exec.Cmd, args ...string) *driver {
	t.Helper()
	d := &driver{record: record{commits: map[string][]string{}, sent: map[string][]string{}}}
	cmd.Args, cmd.Stdout = append(cmd.Args, args...), d
	var err error
	d.stdin, err = cmd.StdinPipe()
	check(t, err)
	d.Process = testenv.StartCmd(t, cmd)
	return d
}

func (d *driver) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.partial = append(d.partial, p...)
	for {
		line, rest, whole := bytes.Cut(d.partial, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		d.record.add(string(line))
		d.partial = rest
	}
}

func (r *record) add(line string) {
	event, rest, _ := strings.Cut(line, " ")
	stream, _, _ := strings.Cut(rest, " ")
	switch event {
	case "message":
		r.messages++
		if fields := strings.SplitN(rest, " ", 6); len(fields) == 6 {
			r.arrivals = append(r.arrivals, arrival{stream, fields[4]})
		}
		fallthrough
	case "membership", "begin":
		r.commits[stream] = append(r.commits[stream], line)
	case "sent":
		r.acks++
		r.sent[stream] = append(r.sent[stream], line)
	case "connected":
		r.logins++
	default:
		r.unexpected = append(r.unexpected, line)
	}
}

// order gives a line to a driver that is under orders.
func (d *driver) order(t *testing.T, fields ...any) {
	t.Helper()
	_, err := fmt.Fprintln(d.stdin, fields...)
	check(t, err)
}

// progress counts the messages committed and the sends acknowledged so far.
func (d *driver) progress() (messages, acks int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.record.messages, d.record.acks
}

// await waits for at least so many committed messages and acknowledged sends.
func (d *driver) await(t *testing.T, messages, acks int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%d messages and %d acknowledgements", messages, acks), func() error {
		if d.Exited() {
			t.Fatal("the driver has exited")
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		if r := d.record; r.messages < messages || r.acks < acks {
			return fmt.Errorf("there are %d and %d, after %d logins", r.messages, r.acks, r.logins)
		}
		return nil
	})
}

// finish has the driver close its client, and returns all that it printed.
func (d *driver) finish(t *testing.T) record {
	t.Helper()
	check(t, d.stdin.Close())
	if code := d.Wait(); code != 0 {
		t.Fatalf("the driver exited with %d", code)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if odd := d.record.unexpected; len(odd) > 0 {
		t.Errorf("the driver printed %d unexpected lines, first %q", len(odd), odd[0])
	}
	return d.record
}

var check = testenv.Check
