package objects

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

type peers = []networkingv1.NetworkPolicyPeer

// NetworkPolicies returns a policy for each tier. They allow for the gateway pods that exist as well as those that the
// spec asks for, so that a rollout to another port or network blocks neither revision. operatorNamespace is empty if
// the operator is not a pod.
func NetworkPolicies(c *v1alpha1.IMCluster, gateways []corev1.Pod, operatorNamespace string) []*networkingv1.NetworkPolicy {
	spec := c.Spec.NetworkPolicy
	tier := func(component string) peers {
		return peers{{PodSelector: &metav1.LabelSelector{MatchLabels: Selector(c, component)}}}
	}
	var operator peers
	if operatorNamespace != "" {
		operator = peers{{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: operatorNamespace}},
			PodSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{labelName: Manager}},
		}}
	}
	admins := slices.Concat(operator, spec.AdminFrom)
	backends := spec.APIFrom
	if len(backends) == 0 {
		backends = peers{{PodSelector: &metav1.LabelSelector{}}}
	}
	clientPorts, hostRevisions := portsAndHostRevisions(c.Spec.Gateway, gateways)

	gateway := networkPolicy(c, Gateway,
		admitAll(clientPorts...),
		admit(slices.Concat(tier(StateServer), operator), gatewayPushPort),
		admit(admins, gatewayAdminPort))
	commands := admit(slices.Concat(tier(Gateway), operator), commandPort)
	if len(hostRevisions) > 0 {
		// Leave host-network pods out: most plugins ignore them, and the others would block their internal ports.
		gateway.Spec.PodSelector.MatchExpressions = []metav1.LabelSelectorRequirement{
			{Key: v1alpha1.LabelRevision, Operator: metav1.LabelSelectorOpNotIn, Values: hostRevisions},
		}
		// Their calls come from a node's or a tunnel's address, which no selector matches.
		commands = admitAll(commandPort)
	}

	redis := admit(tier(StateServer), RedisPort)
	if c.Spec.Redis.Replicas == SentinelReplicas || c.Spec.Redis.External != nil { // With the latter, three may still be running.
		members := slices.Concat(tier(StateServer), tier(Redis))
		redis = slices.Concat(admit(slices.Concat(members, operator), RedisPort), admit(members, sentinelPort))
	}

	return []*networkingv1.NetworkPolicy{
		gateway,
		networkPolicy(c, StateServer, commands, admit(backends, apiPort), admit(admins, stateServerAdminPort)),
		// This exists with an external Redis too, since the built-in one runs on until the StateServers have moved.
		networkPolicy(c, Redis, redis),
	}
}

// portsAndHostRevisions returns the gateways' client ports and their revisions on the host network, both sorted.
func portsAndHostRevisions(spec v1alpha1.GatewaySpec, gateways []corev1.Pod) (clientPorts []int32, hostRevisions []string) {
	clientPorts = []int32{spec.Port}
	if spec.Network == v1alpha1.NetworkHost {
		hostRevisions = []string{Revision(spec)}
	}
	for i := range gateways {
		pod := &gateways[i]
		if pod.Spec.HostNetwork {
			hostRevisions = append(hostRevisions, pod.Labels[v1alpha1.LabelRevision])
		} else if port := PortsOf(&pod.ObjectMeta).Client; port != 0 {
			clientPorts = append(clientPorts, port)
		}
	}
	slices.Sort(clientPorts)
	slices.Sort(hostRevisions)
	return slices.Compact(clientPorts), slices.Compact(hostRevisions)
}

func networkPolicy(c *v1alpha1.IMCluster, component string, rules ...[]networkingv1.NetworkPolicyIngressRule) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{
		ObjectMeta: childMeta(c, component, component),
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: Selector(c, component)},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress:     slices.Concat(rules...),
		},
	}
}

// admit returns a rule that opens a port to the peers. With no peers it returns none: an empty rule admits everyone.
func admit(from peers, port int32) []networkingv1.NetworkPolicyIngressRule {
	if len(from) == 0 {
		return nil
	}
	rules := admitAll(port)
	rules[0].From = from
	return rules
}

func admitAll(ports ...int32) []networkingv1.NetworkPolicyIngressRule {
	var rule networkingv1.NetworkPolicyIngressRule
	for _, port := range ports {
		rule.Ports = append(rule.Ports, networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(port))})
	}
	return []networkingv1.NetworkPolicyIngressRule{rule}
}
