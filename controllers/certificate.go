package controllers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/internal/certificate"
)

// These are the reasons of the condition CertificateReady, besides reasonSecretMissing and reasonSecretInvalid.
// docs/imcluster.md lists them.
const (
	reasonCertificateValid   = "CertificateValid"
	reasonCertificateRefused = "CertificateRefused"
)

// annotationCertificate on a gateway's pod changes with the TLS Secret. Any change to a pod makes the kubelet refresh its
// volumes at once, which it otherwise does only every minute or so.
const annotationCertificate = "holdfast.im/certificate-digest"

// certificateReport is what a pass has learnt of the gateways' certificate. It is zero if the pass has not got that far.
type certificateReport struct {
	reason, message string
	unusable        bool         // a gateway cannot start with the Secret, as it can with a certificate that is out of date
	expiry          *metav1.Time // of the one in use that expires first
}

// reconcileCertificate checks the TLS Secret, and hurries a new one to the gateways. A bad one holds up the IMCluster only
// if gateways cannot start, since those that run keep their last good certificate.
func (p *pass) reconcileCertificate(ctx context.Context, f *gatewaySnapshot, gatewaysMissing bool) error {
	spec := p.cluster.Spec.Gateway.TLS
	if spec == nil {
		return nil
	}
	secret := &corev1.Secret{}
	if err := p.apiReader.Get(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: spec.SecretName}, secret); apierrors.IsNotFound(err) {
		secret = nil
	} else if err != nil {
		return fmt.Errorf("read Secret %s: %w", spec.SecretName, err)
	}
	p.certificate = judgeCertificate(spec.SecretName, secret, f.gateways, time.Now())

	var problem error
	switch reason, message := p.certificate.reason, p.certificate.message; {
	case reason == reasonCertificateValid:
	case gatewaysMissing && reason == reasonSecretMissing: // cert-manager may be about to issue it.
		problem = waiting(reason, "%s", message)
	case gatewaysMissing && p.certificate.unusable:
		problem = stalled(reason, "%s", message)
	default:
		p.warnings = append(p.warnings, message)
	}
	return errors.Join(problem, p.announceCertificate(ctx, f, secret))
}

// judgeCertificate reports what is wrong with the Secret, which is nil if it does not exist, or else what a gateway
// finds wrong with its copy.
func judgeCertificate(name string, secret *corev1.Secret, gateways []*gateway, now time.Time) certificateReport {
	report := certificateReport{reason: reasonCertificateValid, message: fmt.Sprintf("Secret %s has a valid certificate", name)}
	for _, g := range gateways {
		if at := g.status.GetCertificateExpiry(); at != nil && (report.expiry == nil || at.AsTime().Before(report.expiry.Time)) {
			report.expiry = &metav1.Time{Time: at.AsTime()}
		}
		if problem := g.status.GetCertificateProblem(); problem != "" {
			report.reason = reasonCertificateRefused
			report.message = fmt.Sprintf("Gateway %s keeps its last certificate, as it cannot use its copy of the Secret: %s", g.Name, problem)
		}
	}

	if secret == nil {
		report.reason = reasonSecretMissing
		report.message = fmt.Sprintf("Secret %s does not exist: create it or its Certificate, or correct spec.gateway.tls.secretName", name)
		return report
	}
	parsed, err := parseCertificate(secret)
	if report.unusable = err != nil; err == nil {
		err = certificate.CheckDates(parsed, now)
	}
	if err != nil {
		report.reason = reasonSecretInvalid
		report.message = fmt.Sprintf("Correct the TLS certificate in Secret %s: %v", name, err)
	}
	return report
}

func parseCertificate(secret *corev1.Secret) (*tls.Certificate, error) {
	for _, key := range []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey} {
		if len(secret.Data[key]) == 0 {
			return nil, fmt.Errorf("it has no value for the key %s", key)
		}
	}
	return certificate.Parse(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
}

// announceCertificate sets annotationCertificate on the gateways that read the Secret.
func (p *pass) announceCertificate(ctx context.Context, f *gatewaySnapshot, secret *corev1.Secret) error {
	if secret == nil {
		return nil
	}
	digest := objects.Digest([]string{string(secret.UID), secret.ResourceVersion})
	errs := make([]error, len(f.gateways))
	inParallel(f.gateways, func(i int, g *gateway) {
		if g.running() && objects.Mounts(&g.Spec, secret.Name, corev1.TLSCertKey) {
			errs[i] = p.annotate(ctx, g.Pod, annotationCertificate, digest)
		}
	})
	return errors.Join(errs...)
}

// setCertificateStatus puts the pass's report in a status, or takes the certificate out of it if the spec has none.
func (p *pass) setCertificateStatus(status *v1alpha1.IMClusterStatus, now time.Time) {
	if p.cluster.Spec.Gateway.TLS == nil {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionCertificateReady)
		return
	}
	report := p.certificate
	if report.reason == "" {
		return
	}
	condition := p.condition(v1alpha1.ConditionCertificateReady, report.reason == reasonCertificateValid, report.reason, report.message, now)
	status.Gateway.CertificateExpiry = report.expiry
	meta.SetStatusCondition(&status.Conditions, condition)
}
