package monitoring

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-im/holdfast/test/testenv"
)

type labels = map[string]string

// relabeling is a step of a PodMonitor. Its fields are those of promRelabeling.
type relabeling struct {
	Action       string
	SourceLabels []string
	Regex        string
	Replacement  string
	TargetLabel  string
}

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

// TestEachPodIsScrapedOnce gives promtool what Kubernetes discovery would offer
// for the operator's pods, and has it apply the PodMonitor's relabelings.
func TestEachPodIsScrapedOnce(t *testing.T) {
	t.Parallel()
	var offered []any
	var want []string
	for _, pod := range []struct {
		name, component, ip, adminPort string
		ports                          []string // "" for a container that declares none
		want                           string
	}{
		{"pod-network", "gateway", "10.0.0.1", "8005", []string{"clients", "push", "admin"}, "10.0.0.1:8005"},
		{"host-old", "gateway", "192.0.2.1", "18001", []string{""}, "192.0.2.1:18001"},
		{"host-new", "gateway", "192.0.2.1", "18003", []string{""}, "192.0.2.1:18003"},
		{"host-ipv6", "gateway", "2001:db8::1", "18001", []string{""}, "[2001:db8::1]:18001"},
		{"stateserver", "stateserver", "10.0.0.2", "8006", []string{"commands", "api", "admin"}, "10.0.0.2:8006"},
	} {
		offer := func(container, port string) {
			offered = append(offered, map[string]any{"targets": []string{"unusable"}, "labels": labels{
				"__meta_kubernetes_namespace":                             "prod",
				"__meta_kubernetes_pod_name":                              pod.name,
				"__meta_kubernetes_pod_ip":                                pod.ip,
				"__meta_kubernetes_pod_container_name":                    container,
				"__meta_kubernetes_pod_container_port_name":               port,
				"__meta_kubernetes_pod_annotation_holdfast_im_admin_port": pod.adminPort,
				"__meta_kubernetes_pod_label_app_kubernetes_io_instance":  "chat",
				"__meta_kubernetes_pod_label_app_kubernetes_io_component": pod.component,
			}})
		}
		offer("sidecar", "admin")
		for _, port := range pod.ports {
			offer(pod.component, port)
		}
		want = append(want, fmt.Sprintf("holdfast-%s prod/chat %s at %s", pod.component, pod.name, pod.want))
	}

	dir := t.TempDir()
	writeYAML(t, dir, "prometheus.yaml", map[string]any{"scrape_configs": []any{
		map[string]any{"job_name": "pods", "static_configs": offered, "relabel_configs": relabelings(t)},
	}})
	var targets []struct{ Labels labels }
	testenv.Eventually(t, "discovery", func() error {
		out := run(t, dir, "promtool", "check", "service-discovery", "--timeout=1s", "prometheus.yaml", "pods")
		if check(t, json.Unmarshal([]byte(out), &targets)); len(targets) == 0 {
			return errors.New("no target within promtool's timeout")
		}
		return nil
	})

	var got []string
	for _, target := range targets {
		if l := target.Labels; len(l) > 0 {
			got = append(got, fmt.Sprintf("%s %s/%s %s at %s", l["job"], l["namespace"], l["imcluster"], l["pod"], l["__address__"]))
		}
	}
	if diff := cmp.Diff(sorted(want), sorted(got)); diff != "" || len(got) != len(want) {
		t.Errorf("%d targets, want %d (-want +got):\n%s", len(got), len(want), diff)
	}
}
