//go:build kube

package controllers

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func (f *fixture) awaitCertificate(want string) {
	f.t.Helper()
	f.await("CertificateReady to be "+want, func() error {
		got := "absent"
		if c := meta.FindStatusCondition(f.cluster().Status.Conditions, v1alpha1.ConditionCertificateReady); c != nil {
			got = string(c.Status) + " " + c.Reason
		}
		return expect(got, want)
	})
}

func testCertificate(f *fixture) {
	f.create(func(c *v1alpha1.IMCluster) {
		c.Spec.Gateway.TLS, c.Spec.Gateway.Image = &v1alpha1.GatewayTLS{SecretName: "chat-tls"}, brokenImage // Its pods could not start.
	})
	f.awaitCondition("Reconciling", "SecretMissing", "chat-tls")
	good := testenv.NewCertificate()
	f.putSecret("chat-tls", map[string]string{"tls.crt": "typo", "tls.key": string(good.Key)})
	f.awaitCondition("Stalled", "SecretInvalid", "chat-tls")
	setChain := func(chain []byte) {
		f.patch(&corev1.Secret{}, "chat-tls", fmt.Sprintf(`{"stringData":{"tls.crt":%q}}`, chain))
	}
	setChain(good.Chain)
	f.change(`{"gateway":{"image":"holdfast:1"}}`)
	f.awaitReady()
	f.awaitCertificate("True CertificateValid")

	gateway := func() corev1.Pod { return f.pods(client.MatchingLabels{v1alpha1.LabelComponent: "gateway"})[0] }
	f.awaitPasses(2)
	pods, before := f.gatewayPods(), gateway()
	check(f.t, expect(slices.Contains(before.Spec.Containers[0].Args, "--tls-key-file=/etc/holdfast-tls/tls.key"), true))
	setChain(testenv.NewCertificate().Chain)
	f.awaitCertificate("False SecretInvalid")
	f.awaitCondition("Ready", "RolledOut", "Warning", "does not match")
	check(f.t, expect(gateway().Annotations[annotationCertificate] != before.Annotations[annotationCertificate], true))
	check(f.t, expect(slices.Equal(f.gatewayPods(), pods), true))

	f.change(`{"gateway":{"tls":null}}`)
	f.awaitCertificate("absent")
}
