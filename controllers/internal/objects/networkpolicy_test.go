package objects

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"
)

// caller is a pod that connects.
type caller struct {
	name, namespace string
	labels          map[string]string
}

// admitted returns who reaches a port of a pod in prod, by NetworkPolicy's rules.
func admitted(t *testing.T, policies []*networkingv1.NetworkPolicy, callers []caller, pod map[string]string, port int32) string {
	t.Helper()
	matches := func(s *metav1.LabelSelector, set map[string]string) bool {
		selector, err := metav1.LabelSelectorAsSelector(s)
		if err != nil {
			t.Fatal(err)
		}
		return selector.Matches(k8slabels.Set(set))
	}
	is := func(c caller, peer networkingv1.NetworkPolicyPeer) bool {
		inNamespace := c.namespace == "prod"
		if peer.NamespaceSelector != nil {
			inNamespace = matches(peer.NamespaceSelector, map[string]string{corev1.LabelMetadataName: c.namespace})
		}
		return inNamespace && (peer.PodSelector == nil || matches(peer.PodSelector, c.labels))
	}

	i := slices.IndexFunc(policies, func(p *networkingv1.NetworkPolicy) bool { return matches(&p.Spec.PodSelector, pod) })
	if i < 0 {
		return "anyone"
	}
	var names []string
	for _, rule := range policies[i].Spec.Ingress {
		if !slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool { return p.Port.IntVal == port }) {
			continue
		}
		if len(rule.From) == 0 {
			return "anyone"
		}
		for _, c := range callers {
			if slices.ContainsFunc(rule.From, func(peer networkingv1.NetworkPolicyPeer) bool { return is(c, peer) }) {
				names = append(names, c.name)
			}
		}
	}
	return strings.Join(names, " ")
}

func TestNetworkPolicies(t *testing.T) {
	const onHost = `gateway: {network: Host}`
	gatewayPod := func(spec string) corev1.Pod {
		c := cluster(t, spec)
		ports, _ := ChoosePorts(c.Spec.Gateway, nil)
		template := GatewayDaemonSet(c, ports, true).Spec.Template
		return corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	}
	minimal := cluster(t, "")
	pods := map[string]map[string]string{
		"gateway":      gatewayPod("").Labels,
		"host-gateway": gatewayPod(onHost).Labels,
		"stateserver":  StateServerTemplate(minimal, nil).Labels,
		"redis":        RedisTemplate(minimal, "", nil, nil).Labels,
	}
	operatorLabels := map[string]string{"app.kubernetes.io/name": "holdfast-operator"}
	callers := []caller{
		{"gateway", "prod", pods["gateway"]},
		{"stateserver", "prod", pods["stateserver"]},
		{"redis", "prod", pods["redis"]},
		{"neighbour", "prod", nil},
		{"operator", "system", operatorLabels},
		{"prometheus", "monitoring", nil},
		{"backend", "shop", nil},
		{"operator-elsewhere", "other", operatorLabels},
		{"stateserver-elsewhere", "other", pods["stateserver"]},
	}

	for _, tt := range []struct {
		name, spec, operator string
		running              []corev1.Pod
		want                 map[string]string
	}{
		{name: "defaults", operator: "system", want: map[string]string{
			"gateway 8002": "anyone", "gateway 8004": "stateserver operator", "gateway 8005": "operator", "gateway 9000": "",
			"stateserver 8001": "gateway operator", "stateserver 8003": "gateway stateserver redis neighbour", "stateserver 8006": "operator",
			"redis 6379": "stateserver",
		}},
		{name: "listed peers", operator: "system", spec: `networkPolicy:
  apiFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}]
  adminFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]`, want: map[string]string{
			"gateway 8004": "stateserver operator", "gateway 8005": "operator prometheus",
			"stateserver 8003": "backend", "stateserver 8006": "operator prometheus",
		}},
		{name: "sentinel", operator: "system", spec: `redis: {replicas: 3}`, want: map[string]string{
			"redis 6379": "stateserver redis operator", "redis 26379": "stateserver redis",
		}},
		{name: "operator outside the cluster", want: map[string]string{"gateway 8005": "", "stateserver 8006": ""}},
		{name: "change of port", spec: `gateway: {port: 9000}`, running: []corev1.Pod{gatewayPod("")}, want: map[string]string{
			"gateway 8002": "anyone", "gateway 9000": "anyone",
		}},
		{name: "to the host network", spec: onHost, running: []corev1.Pod{gatewayPod("")}, want: map[string]string{
			"host-gateway 18000": "anyone", "gateway 8004": "stateserver", "stateserver 8001": "anyone", "redis 6379": "stateserver",
		}},
		{name: "from the host network", running: []corev1.Pod{gatewayPod(onHost)}, want: map[string]string{
			"host-gateway 18000": "anyone", "gateway 8004": "stateserver", "stateserver 8001": "anyone",
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			policies := NetworkPolicies(cluster(t, tt.spec), tt.running, tt.operator)
			got := map[string]string{}
			for target := range tt.want {
				var pod string
				var port int32
				if _, err := fmt.Sscan(target, &pod, &port); err != nil {
					t.Fatal(err)
				}
				got[target] = admitted(t, policies, callers, pods[pod], port)
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("who gets in (-want +got):\n%s", diff)
			}
		})
	}
}
