//go:build e2e

package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// testArchive takes an archive from a wrong CA, through an eviction and an outage, to being turned off as
// docs/kubernetes.md says.
func testArchive(t *testing.T) {
	if *ownAddress == "" {
		t.Skip("PostgreSQL would run on this machine: give -own-address, at which pods can reach it")
	}
	c := newIMCluster(t, "restricted", "archive: {urlSecret: {name: db, key: uri}, caSecret: {name: db, key: wrong.crt}, evictAfter: 1s}")
	postgres := c.startPostgres(t)
	c.awaitArchive(t, metav1.ConditionFalse, "certificate")
	c.patch(t, "{archive: {caSecret: {key: ca.crt}}}")
	c.awaitReady(t)
	c.awaitArchive(t, metav1.ConditionTrue, "")

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	alice := c.login(ctx, t, "alice")
	_, err := alice.Send(ctx, holdfast.Message{To: holdfast.User("bob"), Content: "still here"})
	check(t, err)
	await(t, "bob's inbox to leave Redis", func() error { // Alice is logged in, so hers stays.
		for _, pod := range c.pods(t, "stateserver") {
			if n, _ := c.metric(t, pod, rig.ArchiveMetric+"evictions_total"); n > 0 {
				return nil
			}
		}
		return errors.New("no StateServer has evicted a stream")
	})

	// New StateServers become ready while PostgreSQL is down.
	postgres.Stop()
	c.patch(t, "{archive: {evictAfter: 0s}}")
	c.awaitReady(t)
	c.awaitArchive(t, metav1.ConditionFalse, "PostgreSQL cannot be reached")
	if c.get(t).Status.Archive.AllInRedis {
		t.Error("allInRedis is true while bob's inbox is only in PostgreSQL")
	}
	postgres.Start()
	c.kubectl(t, "wait", "imcluster/chat", "--for", "jsonpath={.status.archive.allInRedis}=true", "--timeout", "3m")
	if strings.Contains(c.kubectl(t, "get", "imclusters,events,pods", "--output", "yaml"), testenv.PostgresPassword) {
		t.Error("PostgreSQL's password appears in an object")
	}

	postgres.Stop()
	c.patch(t, "{archive: null}")
	c.awaitReady(t)
	c.checkInbox(ctx, t, "bob", "still here")
}

// startPostgres runs a PostgreSQL that takes only TLS from pods, behind the Service db. The Secret db gets its URL,
// which like CloudNativePG's has no sslmode, its certificate as ca.crt, and another as wrong.crt.
func (ns namespace) startPostgres(t *testing.T) *testenv.PostgresServer {
	t.Helper()
	postgres := testenv.Postgres(t, "-h", "127.0.0.1,"+*ownAddress)
	certificate, key := selfSigned(t, "db")
	wrong, _ := selfSigned(t, "db")
	postgres.WriteFile("server.crt", certificate)
	postgres.WriteFile("server.key", key)
	postgres.WriteFile("pg_hba.conf", []byte("host all postgres 127.0.0.1/32 trust\nhostssl all "+testenv.PostgresUser+" all scram-sha-256\n"))
	postgres.Exec("ALTER SYSTEM SET ssl = on")
	postgres.Restart()

	db := metav1.ObjectMeta{Name: "db", Labels: map[string]string{discoveryv1.LabelServiceName: "db"}}
	port := int32(netip.MustParseAddrPort(postgres.Addr).Port())
	check(t, ns.kube.Create(t.Context(), &corev1.Service{ObjectMeta: db, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 5432}}}}))
	check(t, ns.kube.Create(t.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta:  db,
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{*ownAddress}}},
		Ports:       []discoveryv1.EndpointPort{{Port: &port}},
	}))
	check(t, ns.kube.Create(t.Context(), &corev1.Secret{ObjectMeta: db, Data: map[string][]byte{
		"uri":       fmt.Appendf(nil, "postgresql://%s:%s@db:5432/%s", testenv.PostgresUser, testenv.PostgresPassword, postgres.Name),
		"ca.crt":    certificate,
		"wrong.crt": wrong,
	}}))
	return postgres
}

func selfSigned(t *testing.T, host string) (certificatePEM, keyPEM []byte) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{DNSNames: []string{host}, NotAfter: time.Now().Add(24 * time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
}

// awaitArchive waits until ArchiveReady has this status, and a message that mentions a word.
func (c imcluster) awaitArchive(t *testing.T, status metav1.ConditionStatus, word string) {
	t.Helper()
	await(t, "ArchiveReady to be "+string(status), func() error {
		got := meta.FindStatusCondition(c.get(t).Status.Conditions, v1alpha1.ConditionArchiveReady)
		if got == nil || got.Status != status || !strings.Contains(got.Message, word) {
			return fmt.Errorf("want a mention of %q, and it is %+v", word, got)
		}
		t.Logf("%s: %s", got.Reason, got.Message)
		return nil
	})
}
