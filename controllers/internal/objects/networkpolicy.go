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

// NetworkPolicies returns a policy for each tier. They provide for the gateway
// pods that exist as well as those that the spec asks for, so that a rollout to
// another port or network cuts neither side off. operatorNamespace is empty if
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
	clientPorts, hostRevisions := survey(c.Spec.Gateway, gateways)

	gateway := networkPolicy(c, Gateway,
		admitAll(clientPorts...),
		admit(slices.Concat(tier(StateServer), operator), gatewayPushPort),
		admit(admins, gatewayAdminPort))
	commands := admit(tier(Gateway), commandPort)
	if len(hostRevisions) > 0 {
		// Most plugins ignore host-network pods, and the others would shut their ports.
		gateway.Spec.PodSelector.MatchExpressions = []metav1.LabelSelectorRequirement{
			{Key: v1alpha1.LabelRevision, Operator: metav1.LabelSelectorOpNotIn, Values: hostRevisions},
		}
		// Their calls come from a node's or a tunnel's address, which no selector matches.
		commands = admitAll(commandPort)
	}

	return []*networkingv1.NetworkPolicy{
		gateway,
		networkPolicy(c, StateServer, commands, admit(backends, apiPort), admit(admins, stateServerAdminPort)),
		// Also with an external Redis, since the built-in one outlasts the move to it.
		networkPolicy(c, Redis, admit(tier(StateServer), redisPort)),
	}
}

// survey returns, sorted, the gateways' client ports and their revisions on the host network.
func survey(spec v1alpha1.GatewaySpec, gateways []corev1.Pod) (clientPorts []int32, hostRevisions []string) {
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

// admit returns no rule for no peers, because a rule without peers admits everyone.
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
