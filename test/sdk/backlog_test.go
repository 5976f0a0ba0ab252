//go:build sdk

package sdk

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/proxy"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestSlowApplicationDownloadsItsBacklogOnce(t *testing.T) {
	t.Parallel()
	const (
		count, size = 1100, 16_000 // 17.6 MB
		early       = 50           // how many are committed when a direct message is sent
	)
	cluster := rig.New(t)
	api, gateway := cluster.StateServer("--history-bytes", "32MiB").API, cluster.Gateway("--command-rate", "0")
	send := func(t *testing.T, id, receiver string, kind int32, content string) {
		_, err := api.Send(t.Context(), &backend.SendRequest{Message: &protocol.MessageCommand{
			Uuid: id, SenderId: publisher, ReceiverId: receiver, ConversationType: kind, Content: content,
		}})
		check(t, err)
	}
	for n := range count {
		send(t, strconv.Itoa(n), topic, protocol.ConversationTopic, strings.Repeat("x", size))
	}

	// A commit that waits for a send makes the client read on, as its reply lies behind the backlog.
	for handler, tc := range map[string]struct {
		order    string
		messages int
	}{
		"slow":    {"delay 2", count + 1},
		"sending": {"answer user:" + peer, 2*count + 1},
	} {
		for _, name := range []string{"go", "java"} { // The JavaScript client has a test of its own.
			t.Run(handler+"/"+name, func(t *testing.T) {
				meter, reader := new(proxy.Proxy), handler+"-"+name
				driver := startDriver(t, Driver(t, name), through(t, meter, gateway), cluster.Token(reader))
				driver.order(t, "reliable")
				driver.order(t, tc.order)
				driver.order(t, "subscribe", topic)
				driver.await(t, early, 0)
				send(t, "live", reader, protocol.ConversationDirect, "hello")
				before, _ := driver.progress()
				driver.await(t, tc.messages, 0)
				record := driver.finish(t)
				testenv.Eventually(t, "the connection to end", func() error {
					if meter.Stats().Open > 0 {
						return errors.New("it is open")
					}
					return nil
				})

				ratio := float64(meter.Stats().Bytes[proxy.Down]) / (count * size)
				live := slices.Index(record.arrivals, arrival{"user:" + reader, publisher})
				ahead := 0
				for _, a := range record.arrivals[min(before, live):live] {
					if a.stream == topicStream {
						ahead++
					}
				}
				t.Logf("it downloaded %.2f times the backlog; the direct message waited for %d of its %d messages", ratio, ahead, count)
				if ratio < 1 || ratio > 1.2 || ahead > count*3/4 {
					t.Error("want 1 to 1.2 times, and at most three quarters")
				}
			})
		}
	}
}
