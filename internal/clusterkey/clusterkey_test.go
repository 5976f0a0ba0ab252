package clusterkey

import (
	"crypto/tls"
	"encoding/hex"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const keyA, keyB = "aaaaaaaaaaaaaaaa", "bbbbbbbbbbbbbbbb"

func keyring(t *testing.T, text string) *Keyring {
	t.Helper()
	k, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func handshake(t *testing.T, client, server *tls.Config) error {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			defer conn.Close()
			err = conn.(*tls.Conn).HandshakeContext(t.Context())
		}
		served <- err
	}()
	var conn net.Conn
	if conn, err = (&tls.Dialer{Config: client}).DialContext(t.Context(), "tcp", listener.Addr().String()); err == nil {
		defer conn.Close()
	}
	return errors.Join(err, <-served)
}

func TestWhoMayTalk(t *testing.T) {
	tests := map[string]struct {
		client, server string
		want           bool
	}{
		"same key":                  {keyA, keyA + "\r\n", true},
		"other key":                 {keyA, keyB, false},
		"rotation, first step":      {keyA, keyA + "\n" + keyB, true},
		"rotation, second step":     {keyB + "\n" + keyA, keyA + "\n" + keyB, true},
		"client's key is not known": {keyB + "\n" + keyA, keyA, false},
		"server's key is not known": {keyA, keyB + "\n" + keyA, false},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			client, server := keyring(t, tt.client), keyring(t, tt.server)
			if err := handshake(t, client.ClientTLS(), server.ServerTLS()); (err == nil) != tt.want {
				t.Errorf("handshake: %v; want success %t", err, tt.want)
			}
			m := []byte("challenge")
			if got := server.Verify(m, client.Sign(m)) && client.Verify(m, server.Sign(m)); got != tt.want {
				t.Errorf("proofs hold: %t, want %t", got, tt.want)
			}
		})
	}
}

func TestClientWithoutCertificateIsRefused(t *testing.T) {
	k := Random()
	anonymous := k.ClientTLS()
	anonymous.GetClientCertificate = nil
	if handshake(t, anonymous, k.ServerTLS()) == nil {
		t.Error("handshake succeeded")
	}
}

func TestShortKeyIsRefusedWithoutBeingShown(t *testing.T) {
	_, err := Parse([]byte(keyA + "\nhunter2"))
	if err == nil || !strings.Contains(err.Error(), "line 2 has 7 bytes") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestKeyringFollowsItsFileButNotToAShortKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "key")
		write := func(key string) {
			if err := os.WriteFile(path, []byte(key), 0o600); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
		}
		write(keyA)
		k, err := Load(path, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		for _, key := range []string{keyB, "short"} {
			if write(key); !keyring(t, keyB).Verify(nil, k.Sign(nil)) {
				t.Errorf("after %q it does not use the second key", key)
			}
		}
	})
}

// A change here would cut running gateways off from newer processes.
func TestDerivationsAreStable(t *testing.T) {
	if got, want := hex.EncodeToString(identity([]byte(keyA)).Seed()), "a0008c4f39107a687e598b6185e02d99c9c541e4d238bb25e2e3817530252322"; got != want {
		t.Errorf("TLS seed = %s, want %s", got, want)
	}
	if got, want := hex.EncodeToString(sign([]byte(keyA), []byte("m"))), "161907bf7eb57f4ff423f89c6039ca30a77ffd1a18525a110fedd7753c5c0b6b"; got != want {
		t.Errorf("proof = %s, want %s", got, want)
	}
}
