package load_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-im/holdfast/test/load"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// A run that reports no closes and no failures elsewhere is only worth
// something if it does report them when they happen.
func TestRunSeesAGatewayCrash(t *testing.T) {
	const clients = 10
	cluster := rig.New(t)
	cluster.StateServer()
	gateway := cluster.Gateway()
	run, err := load.Start(t.Context(), load.Config{
		Addrs: []string{gateway.Addr}, Token: cluster.Token, Clients: clients, Rate: 100, ProbeRate: 20,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer run.Stop()
	await := func(what string, reached func(*load.Report) bool) {
		t.Helper()
		testenv.Eventually(t, what, func() error {
			if report := run.Progress(); !reached(report) {
				return errors.New(report.String())
			}
			return nil
		})
	}

	await("traffic", func(r *load.Report) bool { return r.Acknowledged >= 20 && len(r.ProbeTimes) > 0 })
	gateway.Kill()
	await("the outage to show", func(r *load.Report) bool { return r.Stranded == clients && r.FailedProbes > 0 && r.FailedDials > 0 })
	cluster.LaunchGateway(gateway.Addr)

	report := run.Stop()
	if err := report.Err(); err != nil {
		t.Errorf("%v%v", err, report)
	}
	if diff := cmp.Diff(map[int]int{1006: clients}, report.Closes); diff != "" || len(report.Reconnects) != clients {
		t.Errorf("%d clients came back; closes (-want +got):\n%s", len(report.Reconnects), diff)
	}
}
