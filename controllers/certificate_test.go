package controllers

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestJudgeCertificate(t *testing.T) {
	now, good := time.Now(), testenv.NewCertificate()
	secret := func(chain, key []byte) *corev1.Secret {
		return &corev1.Secret{Data: map[string][]byte{"tls.crt": chain, "tls.key": key}}
	}
	for name, tt := range map[string]struct {
		secret          *corev1.Secret
		at              time.Time
		problem         string // of one gateway
		reason, message string
	}{
		"valid":             {secret(good.Chain, good.Key), now, "", "CertificateValid", "chat-tls"},
		"no Secret":         {nil, now, "", "SecretMissing", "spec.gateway.tls.secretName"},
		"no key":            {secret(good.Chain, nil), now, "", "SecretInvalid", "tls.key"},
		"another's key":     {secret(good.Chain, testenv.NewCertificate().Key), now, "stale", "SecretInvalid", "does not match"},
		"expired":           {secret(good.Chain, good.Key), now.AddDate(1, 0, 0), "", "SecretInvalid", "expired at"},
		"a gateway refuses": {secret(good.Chain, good.Key), now, "its clock is behind", "CertificateRefused", "its clock is behind"},
	} {
		gateways := []*gateway{
			{Pod: &corev1.Pod{}, status: &state.GatewayStatus{CertificateExpiry: timestamppb.New(now.Add(time.Hour))}},
			{Pod: &corev1.Pod{}, status: &state.GatewayStatus{CertificateExpiry: timestamppb.New(now), CertificateProblem: tt.problem}},
			{Pod: &corev1.Pod{}}, // It has not answered.
		}
		if got := judgeCertificate("chat-tls", tt.secret, gateways, tt.at); got.reason != tt.reason ||
			got.unusable != (tt.reason == "SecretInvalid" && name != "expired") ||
			!strings.Contains(got.message, tt.message) || !got.expiry.Time.Equal(now) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
