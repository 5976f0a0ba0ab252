package controllers

import (
	"errors"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// testNetworkPolicy follows the objects' life. What they admit is tested where they are built.
func testNetworkPolicy(w *world) {
	count := func() int {
		var list networkingv1.NetworkPolicyList
		check(w.t, w.List(w.ctx, &list, client.InNamespace(w.namespace)))
		return len(list.Items)
	}
	rules := func() []networkingv1.NetworkPolicyIngressRule {
		return get[networkingv1.NetworkPolicy](w, "chat-stateserver").Spec.Ingress
	}
	w.allowHostNetwork()
	w.launch(onHost)
	pods := w.gatewayPods()
	check(w.t, expect(count(), 0))

	w.change(`{"networkPolicy":{"enabled":true}}`)
	w.ready()
	commands, api, admin := rules()[0], rules()[1], rules()[2]
	check(w.t, errors.Join(
		expect(count(), 3),
		expect(len(commands.From), 0),
		expect(api.From[0].PodSelector != nil, true),
		expect(admin.From[0].NamespaceSelector.MatchLabels["kubernetes.io/metadata.name"], "holdfast-system"),
		expect(slices.Equal(w.gatewayPods(), pods), true)))

	opened := get[networkingv1.NetworkPolicy](w, "chat-stateserver")
	opened.Spec.Ingress = append(opened.Spec.Ingress, networkingv1.NetworkPolicyIngressRule{})
	check(w.t, w.Update(w.ctx, opened))
	w.until("a rule that admits all to be taken out", func() error { return expect(len(rules()), 3) })

	w.change(`{"gateway":{"network":"Pod"}}`)
	w.ready()
	w.until("the command port to close behind the last host gateway", func() error { return expect(len(rules()[0].From), 1) })

	w.change(`{"networkPolicy":{"enabled":false}}`)
	w.until("the policies to go", func() error { return expect(count(), 0) })
}
