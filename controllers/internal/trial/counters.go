package trial

import (
	"fmt"
	"io"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

// The names of a pod's counters.
const (
	commands       = "commands"
	failedCommands = "failedCommands"
	logins         = "logins"
	refusedLogins  = "refusedLogins"
	closes         = "closes"
	abnormalCloses = "abnormalCloses"
	connections    = "connections" // how many are open now
)

// A source is the series of a metric that add to a counter: those whose only label has one of the values in only, if
// that lists any, and none of those in except.
type source struct {
	counter, metric string
	only, except    []string
}

// sources has metrics that every release exports.
var sources = []source{
	{counter: commands, metric: "holdfast_stateserver_command_duration_seconds", except: []string{"heartbeat"}},
	// The other codes are a client's mistakes, or limits at work.
	{counter: failedCommands, metric: "holdfast_stateserver_command_errors_total", only: []string{"Unknown", "Internal", "DataLoss", "Unavailable", "DeadlineExceeded"}},
	{counter: logins, metric: "holdfast_stateserver_command_duration_seconds", only: []string{"login", "refresh"}},
	{counter: refusedLogins, metric: "holdfast_stateserver_command_errors_total", only: []string{"Unauthenticated"}},

	{counter: commands, metric: "holdfast_gateway_command_duration_seconds"},
	{counter: failedCommands, metric: "holdfast_gateway_unavailable_total"},
	{counter: connections, metric: "holdfast_gateway_connections"},
	{counter: closes, metric: "holdfast_gateway_closes_total", except: []string{"draining"}},
	// The other reasons are up to clients, networks and StateServers, which differ from node to node.
	{counter: abnormalCloses, metric: "holdfast_gateway_closes_total", only: []string{"protocol", "too_large", "overloaded", "other"}},
}

// ReadCounters reads a gateway's or StateServer's /metrics.
func ReadCounters(metrics io.Reader) (v1alpha1.Counters, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(metrics)
	if err != nil {
		return nil, err
	}
	counters := v1alpha1.Counters{}
	for _, s := range sources {
		for _, series := range families[s.metric].GetMetric() {
			value := ""
			if labels := series.GetLabel(); len(labels) > 0 {
				value = labels[0].GetValue()
			}
			if (s.only == nil || slices.Contains(s.only, value)) && !slices.Contains(s.except, value) {
				counters[s.counter] += int64(series.GetCounter().GetValue()+series.GetGauge().GetValue()) + int64(series.GetHistogram().GetSampleCount())
			}
		}
	}
	return counters, nil
}

func baseline(o Observation) map[string]v1alpha1.Counters {
	counters := map[string]v1alpha1.Counters{}
	for _, pod := range slices.Concat(o.New, o.Old) {
		if pod.Counters != nil {
			counters[pod.Name] = pod.Counters
		}
	}
	return counters
}

// increase sums what the pods have counted since the baseline. It leaves out a pod that is not in it, or has restarted.
func increase(pods []Pod, baseline map[string]v1alpha1.Counters) v1alpha1.Counters {
	sum := v1alpha1.Counters{}
	for _, pod := range pods {
		if before, known := baseline[pod.Name]; known && pod.Counters[commands] >= before[commands] {
			for name, count := range pod.Counters {
				if name != connections {
					count = max(count-before[name], 0)
				}
				sum[name] += count
			}
		}
	}
	return sum
}

// A revision fails with at least minFailures, which are over minShare of its events and over maxRatio times the old share.
// On a gateway they must also be over minShare of its connections, since one broken client stays with one gateway.
const (
	minFailures = 10
	minShare    = 0.01
	maxRatio    = 5
)

// compare says in what the new pods do much worse than the old, or returns "".
func compare(fresh, old v1alpha1.Counters) string {
	for _, signal := range []struct{ bad, of, words string }{
		{failedCommands, commands, "commands failed"},
		{refusedLogins, logins, "logins were refused"},
		{abnormalCloses, closes, "closed connections ended with an error"},
	} {
		// The old pods are given one more failure, so that a small sample shows nothing. If none of their 20 commands
		// failed, the new share must be over 5 × 1/20. If they had none at all, it is infinite.
		bad, all := fresh[signal.bad], max(fresh[signal.of], fresh[signal.bad])
		share, oldShare := float64(bad)/float64(all), float64(old[signal.bad]+1)/float64(old[signal.of])
		if float64(bad) >= max(minFailures, minShare*float64(fresh[connections])) && share > max(minShare, maxRatio*oldShare) {
			return fmt.Sprintf("%d of %d %s, against %d of %d on the old revision", bad, all, signal.words, old[signal.bad], old[signal.of])
		}
	}
	return ""
}
