//go:build kube

package monitoring

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-im/holdfast/test/testenv"
)

type labels = map[string]string

func TestKustomize(t *testing.T) {
	t.Parallel()
	got := captures(`(?m)^kind: (\w+)`, run(t, ".", "kubectl", "kustomize", configDir))
	if diff := cmp.Diff([]string{"ConfigMap", "PodMonitor", "PrometheusRule"}, got); diff != "" {
		t.Errorf("kinds (-want +got):\n%s", diff)
	}
}

func TestAlerts(t *testing.T) {
	t.Parallel()
	dir, cases := t.TempDir(), read(t, "testdata/alerts.yaml")
	writeYAML(t, dir, "rules.yaml", spec[any](t, "rules.yaml"))
	check(t, os.WriteFile(filepath.Join(dir, "alerts.yaml"), []byte(cases), 0o600))
	run(t, dir, "promtool", "check", "rules", "rules.yaml")
	run(t, dir, "promtool", "test", "rules", "alerts.yaml")

	for _, a := range alerts(t) {
		if !strings.Contains(cases, `alertname="`+a.Alert+`"`) {
			t.Errorf("no case makes %s fire", a.Alert)
		}
	}
}

func TestDashboardParses(t *testing.T) {
	t.Parallel()
	var rules []rule
	for i, q := range dashboardQueries(t) {
		rules = append(rules, rule{Record: fmt.Sprint("query_", i), Expr: q.expr})
	}
	dir := t.TempDir()
	writeYAML(t, dir, "rules.yaml", map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	run(t, dir, "promtool", "check", "rules", "rules.yaml")
}

// TestEachPodIsScrapedOnce gives promtool what Kubernetes discovery would offer for the operator's pods, and has it
// apply the PodMonitor's relabelings.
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

// run returns a program's standard output.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", program, args, err, out, &stderr)
	}
	return string(out)
}

func writeYAML(t *testing.T, dir, name string, value any) {
	t.Helper()
	content, err := yaml.Marshal(value)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
}
