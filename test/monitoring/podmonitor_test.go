package monitoring

import "testing"

// relabeling is a step as a PodMonitor spells it. It has the fields of promRelabeling, so that it converts to one.
type relabeling struct {
	Action       string
	SourceLabels []string
	Regex        string
	Replacement  string
	TargetLabel  string
}

// promRelabeling is the same step as Prometheus's configuration spells it.
type promRelabeling struct {
	Action       string   `json:"action,omitempty"`
	SourceLabels []string `json:"source_labels,omitempty"`
	Regex        string   `json:"regex,omitempty"`
	Replacement  string   `json:"replacement,omitempty"`
	TargetLabel  string   `json:"target_label,omitempty"`
}

func relabelings(t *testing.T) (steps []promRelabeling) {
	t.Helper()
	type podMonitor struct {
		PodMetricsEndpoints []struct{ Relabelings []relabeling }
	}
	for _, step := range spec[podMonitor](t, "podmonitor.yaml").PodMetricsEndpoints[0].Relabelings {
		steps = append(steps, promRelabeling(step))
	}
	return steps
}
