//go:build e2e

package e2e

import (
	"crypto/x509"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// testTLS turns TLS on under plain clients. Then those, and wss:// clients in protobuf and JSON, chat through an
// upgrade, a revert, a renewal and a bad certificate.
func testTLS(t *testing.T, c imcluster) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "chat-tls"}, Type: corev1.SecretTypeTLS}
	hold := func(chain, key []byte) *corev1.Secret {
		secret.Data = map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key}
		return secret
	}
	first := testenv.NewCertificate()
	check(t, c.kube.Create(t.Context(), hold(first.Chain, first.Key)))

	// These clients make no new connections, which the gateways are about to refuse.
	plain := rig.StartJSONChat(t, c.tokens(t), urls("ws://", c.reachable(t))...)
	c.patch(t, "{gateway: {image: %q, tls: {secretName: chat-tls}}}", image("holdfast", "-2"))
	c.awaitOnly(t, "-2")
	addrs := c.reachable(t)
	chat, jsonChat := c.chat(t, 1000), rig.StartJSONChat(t, c.tokens(t), urls("wss://", addrs)...)
	c.rollOut(t, "-3")
	c.rollOut(t, "-2")

	before, began := c.processes(t, "gateway"), time.Now()
	renewed := testenv.NewCertificate(func(c *x509.Certificate) { c.NotAfter = time.Now().AddDate(0, 2, 0) })
	check(t, c.kube.Update(t.Context(), hold(renewed.Chain, renewed.Key)))
	isServed := func() error {
		for _, addr := range addrs {
			if leaf, err := testenv.ServedCertificate(addr); err != nil || !leaf.Equal(renewed.Leaf) {
				return fmt.Errorf("%s has another certificate, or fails with %v", addr, err) //nolint:errorlint // It may be nil.
			}
		}
		return nil
	}
	await(t, "the renewed certificate", isServed)
	t.Logf("the renewal took %v", time.Since(began).Round(time.Second))

	check(t, c.kube.Update(t.Context(), hold(first.Chain, renewed.Key)))
	await(t, "the status and the gateways to report the bad certificate", func() error {
		status := c.get(t).Status
		if !meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionCertificateReady) ||
			!status.Gateway.CertificateExpiry.Equal(&metav1.Time{Time: renewed.Leaf.NotAfter}) {
			return fmt.Errorf("the status is %+v", status)
		}
		for _, pod := range c.pods(t, "gateway") {
			if n, err := c.metric(t, pod, "holdfast_gateway_tls_certificate_invalid"); n != 1 {
				return fmt.Errorf("%s reports %d and %v", pod.Name, n, err) //nolint:errorlint // It may be nil.
			}
		}
		return nil
	})
	check(t, isServed())
	check(t, c.condition(t, v1alpha1.ConditionReady))
	if after := c.processes(t, "gateway"); fmt.Sprint(after) != fmt.Sprint(before) {
		t.Errorf("the gateways were %v, and are %v", before, after)
	}
	finishUnbroken(t, chat)
	jsonChat.FinishUnbroken()
	plain.FinishUnbroken()
}

func urls(scheme string, addrs []string) (all []string) {
	for _, addr := range addrs {
		all = append(all, scheme+addr)
	}
	return all
}
