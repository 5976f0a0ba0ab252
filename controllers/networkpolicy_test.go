//go:build kube

package controllers

import (
	"errors"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// testNetworkPolicy checks that policies are created, repaired and deleted. Package objects tests what they admit.
func testNetworkPolicy(f *fixture) {
	count := func() int {
		var list networkingv1.NetworkPolicyList
		check(f.t, f.List(f.ctx, &list, client.InNamespace(f.namespace)))
		return len(list.Items)
	}
	rules := func() []networkingv1.NetworkPolicyIngressRule {
		return get[networkingv1.NetworkPolicy](f, "chat-stateserver").Spec.Ingress
	}
	f.allowHostNetwork()
	f.launch(onHost)
	pods := f.gatewayPods()
	check(f.t, expect(count(), 0))

	f.change(`{"networkPolicy":{"enabled":true}}`)
	f.awaitReady()
	commands, api, admin := rules()[0], rules()[1], rules()[2]
	check(f.t, errors.Join(
		expect(count(), 3),
		expect(len(commands.From), 0),
		expect(api.From[0].PodSelector != nil, true),
		expect(admin.From[0].NamespaceSelector.MatchLabels["kubernetes.io/metadata.name"], "holdfast-system"),
		expect(slices.Equal(f.gatewayPods(), pods), true)))

	opened := get[networkingv1.NetworkPolicy](f, "chat-stateserver")
	opened.Spec.Ingress = append(opened.Spec.Ingress, networkingv1.NetworkPolicyIngressRule{})
	check(f.t, f.Update(f.ctx, opened))
	f.await("a rule that admits all to be taken out", func() error { return expect(len(rules()), 3) })

	f.change(`{"gateway":{"network":"Pod"}}`)
	f.awaitReady()
	f.await("the command port to close behind the last host gateway", func() error { return expect(len(rules()[0].From), 2) })

	f.change(`{"networkPolicy":{"enabled":false}}`)
	f.await("the policies to go", func() error { return expect(count(), 0) })
}
