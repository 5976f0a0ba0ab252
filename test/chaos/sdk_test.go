package chaos

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/sdk"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// A driver is an SDK's process that plays a client, under the orders that package sdk describes. An SDK hides
// reconnects and resends, so its commits are recorded as one connection that never closes, and each send as a single
// write.
type driver struct {
	*client
	t       testing.TB
	process *testenv.Process
	orders  io.WriteCloser
	output  *io.PipeReader
	commits *check.Conn
}

func startDriver(t testing.TB, c *client) *driver {
	d := &driver{client: c, t: t, commits: new(check.Conn)}
	c.record.Conns = []*check.Conn{d.commits}
	cmd := sdk.Driver(t, c.sdk)
	cmd.Args = append(cmd.Args, "ws://"+c.addrs[0], c.token)
	d.output, cmd.Stdout = io.Pipe()
	var err error
	d.orders, err = cmd.StdinPipe()
	testenv.Check(t, err)
	d.process = testenv.StartCmd(t, cmd)
	return d
}

// run gives the driver the client's messages, and records what it prints, until ctx ends.
func (d *driver) run(ctx context.Context) {
	outputRead := make(chan struct{})
	go func() {
		defer close(outputRead)
		for lines := bufio.NewScanner(d.output); lines.Scan(); {
			d.recordLine(lines.Text())
		}
	}()
	defer context.AfterFunc(ctx, func() { _ = d.orders.Close() })()

	// A write fails only if the driver has exited, which is reported below.
	for _, topic := range d.record.Follows[1:] {
		_, id, _ := protocol.ParseStream(topic)
		fmt.Fprintln(d.orders, "subscribe", id)
	}
	for !d.process.Exited() && testenv.Sleep(ctx, tick) {
		_, _ = io.WriteString(d.orders, d.newSends())
	}
	if ctx.Err() == nil {
		d.t.Errorf("the %s driver has exited", d.sdk)
	}
	select {
	case <-d.process.Done():
	case <-time.After(time.Minute):
		d.t.Errorf("the %s driver does not exit", d.sdk)
	}
	_ = d.output.Close()
	<-outputRead
}

// newSends returns the orders for one tick's messages.
func (d *driver) newSends() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	var orders strings.Builder
	for _, u := range d.outbox.unsettled {
		if send := &d.record.Sends[u.n]; !u.inFlight {
			u.inFlight, send.First, send.Time = true, u.n+1, time.Since(d.began)
			fmt.Fprintln(&orders, "send", u.stream, u.n, u.message.GetContent())
		}
	}
	return orders.String()
}

func (d *driver) recordLine(line string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var err error
	switch kind, rest, _ := strings.Cut(line, " "); kind {
	case "connected":
	case "sent", "failed":
		err = d.noteOutcome(kind, rest)
	default:
		err = d.noteCommit(kind, rest)
	}
	if err != nil {
		d.commits.Garbage = append(d.commits.Garbage, fmt.Sprintf("the line %.100q from its %s driver: %v", line, d.sdk, err))
	}
}

func (d *driver) noteOutcome(kind, fields string) (err error) {
	var (
		n       int
		stream  string
		at      check.Position
		refusal int32
	)
	if kind == "sent" {
		_, err = fmt.Sscan(fields, &stream, &at.Epoch, &at.Seq, &at.Tag, &n)
	} else {
		_, err = fmt.Sscan(fields, &n, &refusal)
	}
	if err != nil || !d.settle(n, n+1, refusal, at) {
		return errors.Join(errors.New("it settles no send"), err)
	}
	return nil
}

func (d *driver) noteCommit(kind, fields string) error {
	e, r := check.Event{Kind: check.Delivery, Time: time.Since(d.began)}, strings.NewReader(fields)
	_, err := fmt.Fscan(r, &e.Stream, &e.At.Epoch, &e.At.Seq, &e.At.Tag)
	if err != nil {
		return err
	}
	switch kind {
	case "begin":
		var reason string
		_, err = fmt.Fscan(r, &reason)
		e.Kind, e.Reason = check.Begin, protocol.BeginReason(protocol.BeginReason_value[reason])
	case "membership":
		var group, added, removed string
		_, err = fmt.Fscan(r, &group, &added, &removed)
		e.Change = &check.Change{Stream: protocol.KindGroup.Stream(group), Added: users(added), Removed: users(removed)}
	case "message":
		var to, content string
		_, err = fmt.Fscan(r, &e.Message.Sender, &to, &e.Message.N, &content)
		_, receiver, _ := protocol.ParseStream(to)
		e.Message.Sum = checksum(&protocol.MessageCommand{ReceiverId: receiver, Content: content})
		if e.Message.Sender == d.record.User && e.Message.N >= d.outbox.awaitedEcho {
			d.outbox.echoed = true
		}
	default:
		err = errors.New("there is no such commit")
	}
	if err == nil {
		d.at[e.Stream], d.commits.Events = e.At, append(d.commits.Events, e)
	}
	return err
}

// users reads a list such as "+ann,bob".
func users(list string) []string {
	return strings.FieldsFunc(strings.TrimLeft(list, "+-"), func(r rune) bool { return r == ',' })
}
