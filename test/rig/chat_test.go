package rig_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// A chat that reports no closes and no failures elsewhere is only worth something if it does report them when they
// happen.
func TestChatSeesAGatewayCrash(t *testing.T) {
	const clients = 500
	cluster := rig.New(t)
	cluster.StateServer()
	// The login rate is low enough for the returning clients to queue.
	flags := []string{"--login-rate", "250", "--login-timeout", "5m"}
	gateway := cluster.Gateway(flags...)
	chat := cluster.Chat(clients, 20, gateway)
	await := func(what string, reached func(*rig.Report) bool) {
		t.Helper()
		testenv.Eventually(t, what, func() error {
			if report := chat.Progress(); !reached(report) {
				return errors.New(report.String())
			}
			return nil
		})
	}

	await("traffic", func(r *rig.Report) bool { return r.Acknowledged >= 20 && r.Probes > r.FailedProbes })
	gateway.Kill()
	await("the outage to show", func(r *rig.Report) bool { return r.Stranded == clients && r.FailedProbes > 0 && r.FailedDials > 0 })
	cluster.LaunchGateway(gateway.Addr, flags...)

	report := chat.Stop()
	if err := report.Err(); err != nil {
		t.Errorf("%v%v", err, report)
	}
	if diff := cmp.Diff(map[int]int{1006: clients}, report.Closes); diff != "" || report.Reconnects != clients {
		t.Errorf("%d clients came back; closes (-want +got):\n%s", report.Reconnects, diff)
	}
}
