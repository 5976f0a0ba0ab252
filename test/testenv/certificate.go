package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// authority is the private authority that issues all certificates of one test program.
var authority = sync.OnceValues(func() (*x509.Certificate, *ecdsa.PrivateKey) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Holdfast test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)))), key
})

// must is for calls that fail only if the system has no randomness.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Certificate is a server's certificate and key, in PEM.
type Certificate struct {
	Chain, Key []byte
	Leaf       *x509.Certificate
}

// NewCertificate issues one with a new P-256 key. Unless it is edited, it is for localhost and 127.0.0.1, for 30 days.
func NewCertificate(edits ...func(*x509.Certificate)) Certificate {
	issuer, issuerKey := authority()
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{{127, 0, 0, 1}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 0, 30),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, edit := range edits {
		edit(template)
	}
	der := must(x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey))
	return Certificate{
		Chain: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:   pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}),
		Leaf:  must(x509.ParseCertificate(der)),
	}
}

// Write puts tls.crt and tls.key in a directory, and returns their paths.
func (c Certificate) Write(t testing.TB, dir string) (chainFile, keyFile string) {
	t.Helper()
	chainFile, keyFile = filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	Check(t, os.WriteFile(chainFile, c.Chain, 0o600))
	Check(t, os.WriteFile(keyFile, c.Key, 0o600))
	return chainFile, keyFile
}

// AuthorityFile returns the path of a new file with the authority's certificate.
func AuthorityFile(t testing.TB) string {
	t.Helper()
	issuer, _ := authority()
	path := filepath.Join(t.TempDir(), "ca.crt")
	Check(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Raw}), 0o600))
	return path
}

// ClientTLS returns new settings that trust the authority, and take any server to be localhost.
func ClientTLS() *tls.Config {
	issuer, _ := authority()
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	config.RootCAs.AddCert(issuer)
	return config
}

// ServedCertificate returns the certificate that a new client is shown at an address.
func ServedCertificate(addr string) (*x509.Certificate, error) {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: 10 * time.Second}, "tcp", addr, ClientTLS())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0], nil
}
