package certificate

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/holdfast-im/holdfast/test/testenv"
)

var check = testenv.Check

func TestParse(t *testing.T) {
	c, other := testenv.NewCertificate(), testenv.NewCertificate()
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(c.Chain)
	check(t, err)
	small, err := rsa.GenerateKey(rand.Reader, 1024)
	check(t, err)
	smallDER, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, small.Public(), small)
	check(t, err)
	block := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	replace := func(text []byte, with string) []byte { return bytes.ReplaceAll(text, []byte("\n"), []byte(with)) }

	for name, tt := range map[string]struct {
		chain, key []byte
		want       string
	}{
		"a chain":                   {slices.Concat(c.Chain, other.Chain), c.Key, "<nil>"},
		"both in one file":          {slices.Concat(c.Key, c.Chain), slices.Concat(c.Chain, c.Key), "<nil>"},
		"CRLF and byte order marks": {slices.Concat([]byte("\ufeff"), replace(c.Chain, "\r\n\ufeff"), other.Chain), replace(c.Key, "\r\n"), "<nil>"},
		"UTF-16":                    {utf16, c.Key, "<nil>"},
		"indented":                  {replace(c.Chain, "\n    "), c.Key, "<nil>"},
		"another's key":             {c.Chain, other.Key, "does not match"},
		"swapped":                   {c.Key, c.Chain, "switched"},
		"DER":                       {c.Leaf.Raw, c.Key, "PEM"},
		"a chain that is cut":       {slices.Concat(c.Chain, other.Chain[:200]), c.Key, "cut short"},
		"a damaged issuer":          {slices.Concat(c.Chain, block("CERTIFICATE", []byte("no"))), c.Key, "damaged"},
		"a key with a password":     {c.Chain, block("ENCRYPTED PRIVATE KEY", []byte("x")), "password"},
		"a small key":               {block("CERTIFICATE", smallDER), block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(small)), "too small"},
	} {
		got, err := Parse(tt.chain, tt.key)
		if !strings.Contains(fmt.Sprint(err), tt.want) || err == nil && !got.Leaf.Equal(c.Leaf) {
			t.Errorf("%s: got %v, want %s", name, err, tt.want)
		}
	}
}

func TestFilesKeepTheLastGoodCertificate(t *testing.T) {
	var log bytes.Buffer
	dir, now := t.TempDir(), time.Now()
	first, second := testenv.NewCertificate(), testenv.NewCertificate()
	early := testenv.NewCertificate(func(c *x509.Certificate) { c.NotBefore = now.Add(time.Hour) })
	chainFile, keyFile := first.Write(t, dir)
	f, err := Load(chainFile, keyFile, slog.New(slog.NewTextHandler(&log, nil)), now)
	check(t, err)
	expect := func(want testenv.Certificate, problem string) {
		t.Helper()
		f.Reload(now)
		f.Reload(now)
		if s := f.Status(); !s.Certificate.Leaf.Equal(want.Leaf) || !strings.Contains(s.Problem, problem) || (s.Problem == "") != (problem == "") {
			t.Fatalf("it has serial %v and the problem %q, want %v and %q", s.Certificate.Leaf.SerialNumber, s.Problem, want.Leaf.SerialNumber, problem)
		}
		if lines := log.String(); strings.Count(lines, "\n") != 1 || !strings.Contains(lines, problem) {
			t.Fatalf("want one line, and the log has:\n%s", lines)
		}
		log.Reset()
	}

	expect(first, "")
	check(t, os.WriteFile(chainFile, second.Chain, 0o600))
	expect(first, "does not match")
	second.Write(t, dir)
	expect(second, "")
	check(t, os.Remove(keyFile))
	expect(second, "no such file")
	early.Write(t, dir)
	expect(second, "not valid until")
	now = now.Add(2 * time.Hour)
	expect(early, "")
	now = now.AddDate(1, 0, 0)
	expect(early, "expired")

	f, err = Load(chainFile, keyFile, f.log, now)
	check(t, err)
	expect(early, "expired")
	if _, err := Load(chainFile, chainFile, f.log, now); !strings.Contains(fmt.Sprint(err), chainFile) {
		t.Errorf("starting without a key gave %v", err)
	}
	if _, err := Load(chainFile, string(first.Key), f.log, now); err == nil || strings.Contains(err.Error(), "PRIVATE") {
		t.Errorf("a key in place of its path gave %v", err)
	}
}

func TestTrusting(t *testing.T) {
	c := testenv.NewCertificate()
	config, err := Trusting(testenv.AuthorityFile(t))
	check(t, err)
	_, err = c.Leaf.Verify(x509.VerifyOptions{Roots: config.RootCAs})
	check(t, err)
	_, keyFile := c.Write(t, t.TempDir())
	if _, err := Trusting(keyFile); !strings.Contains(fmt.Sprint(err), "has no certificate") {
		t.Errorf("a key gave %v", err)
	}
}
