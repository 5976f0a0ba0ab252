package rig

import (
	"fmt"
	"testing"

	"github.com/holdfast-im/holdfast/test/load"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// Chat is clients who chat throughout a test.
type Chat struct {
	*load.Run
	t testing.TB
}

// Chat spreads clients over gateways, and returns once their messages flow.
// probeRate is how many new connections a second are tried meanwhile.
func (c *Cluster) Chat(clients, probeRate int, gateways ...*Gateway) Chat {
	c.t.Helper()
	config := load.Config{Token: c.Token, Clients: clients, Rate: 100, ProbeRate: probeRate}
	for _, g := range gateways {
		config.Addrs = append(config.Addrs, g.Addr)
	}
	run, err := load.Start(c.t.Context(), config)
	check(c.t, err)
	c.t.Cleanup(func() { run.Stop() })
	chat := Chat{run, c.t}
	chat.GoOn()
	return chat
}

// GoOn waits until further messages have been acknowledged.
func (c Chat) GoOn() {
	c.t.Helper()
	want := c.Progress().Acknowledged + 50
	testenv.Eventually(c.t, "more messages", func() error {
		if got := c.Progress().Acknowledged; got < want {
			return fmt.Errorf("%d of %d are acknowledged", got, want)
		}
		return nil
	})
}

// Finish checks that no message was lost, repeated or reordered.
func (c Chat) Finish() *load.Report {
	c.t.Helper()
	c.GoOn()
	report := c.Stop()
	c.t.Log(report)
	check(c.t, report.Err())
	return report
}

// FinishUnbroken also checks that no connection closed and no new one failed.
func (c Chat) FinishUnbroken() {
	c.t.Helper()
	if report := c.Finish(); report.Closed() > 0 || report.FailedProbes > 0 {
		c.t.Fatalf("%d connections closed and %d new ones failed", report.Closed(), report.FailedProbes)
	}
}
