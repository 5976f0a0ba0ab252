package record

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/test/testenv"
)

// teeConn copies what is written. While it is muted, it only copies.
type teeConn struct {
	net.Conn
	written bytes.Buffer
	muted   bool
}

func (c *teeConn) Write(b []byte) (int, error) {
	if c.written.Write(b); c.muted {
		return len(b), nil
	}
	return c.Conn.Write(b)
}

// session is a connection whose handshake crypto/tls has done, and which ours and theirs both continue as its server.
type session struct {
	t              *testing.T
	client, theirs *tls.Conn
	socket         *teeConn // the server's
	ours           *Conn
}

func newSession(t *testing.T, tickets bool) *session {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	check(t, err)
	accepted, err := listener.Accept()
	check(t, err)
	for _, conn := range []net.Conn{dialled, accepted} {
		check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		t.Cleanup(func() { conn.Close() })
	}

	issued, config := testenv.NewCertificate(), testenv.ClientTLS()
	if tickets {
		config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	}
	certificate, err := tls.X509KeyPair(issued.Chain, issued.Key)
	check(t, err)
	var keyLog bytes.Buffer
	s := &session{t: t, client: tls.Client(dialled, config), socket: &teeConn{Conn: accepted}}
	s.theirs = tls.Server(s.socket, &tls.Config{Certificates: []tls.Certificate{certificate}, KeyLogWriter: &keyLog, DynamicRecordSizingDisabled: true})
	done := make(chan error)
	go func() { done <- s.client.Handshake() }()
	check(t, errors.Join(s.theirs.Handshake(), <-done))

	secret := func(side string) []byte {
		return unhex(regexp.MustCompile(side + `_TRAFFIC_SECRET_0 \w+ (\w+)`).FindStringSubmatch(keyLog.String())[1])
	}
	s.ours = restored(AfterHandshake(s.client.ConnectionState().CipherSuite, secret("CLIENT"), secret("SERVER"), s.socket.written.Bytes()))
	s.socket.muted = true
	return s
}

// toClient checks that the client reads data from what we have sealed.
func (s *session) toClient(sealed, data []byte) {
	s.t.Helper()
	_, err := s.socket.Conn.Write(sealed)
	check(s.t, err)
	got := make([]byte, len(data))
	if _, err := io.ReadFull(s.client, got); err != nil || !bytes.Equal(got, data) {
		s.t.Fatalf("the client read other data, and %v", err)
	}
}

// open opens the client's next record.
func (s *session) open() ([]byte, error) {
	s.t.Helper()
	sealed := make([]byte, headerBytes, MaxBytes)
	_, err := io.ReadFull(s.socket, sealed)
	check(s.t, err)
	sealed = sealed[:headerBytes+int(binary.BigEndian.Uint16(sealed[3:]))]
	_, err = io.ReadFull(s.socket, sealed[headerBytes:])
	check(s.t, err)
	return s.ours.Open(sealed)
}

func randomData(rng *rand.Rand) []byte {
	data := make([]byte, []int{1, 1 + rng.IntN(300), 1 + rng.IntN(MaxData), MaxData}[rng.IntN(4)])
	for i := range data {
		data[i] = byte(rng.IntN(3) * rng.IntN(256)) // with many zeros, which look like padding
	}
	return data
}

func TestAgainstCryptoTLS(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, s := rand.New(rand.NewPCG(seed, 0)), newSession(t, seed%2 == 0)
			t.Log(tls.CipherSuiteName(s.ours.out.suite.id))
			s.sealAlike(rng)
			for range 100 {
				s.step(rng)
			}

			check(t, s.client.CloseWrite())
			for !s.ours.Notified() {
				if data, err := s.open(); len(data) > 0 || err != nil && !errors.Is(err, io.EOF) {
					t.Fatalf("before close_notify came %d bytes and %v", len(data), err)
				}
			}
			sealed, err := s.ours.SealAlert(nil, CloseNotify)
			check(t, err)
			s.toClient(sealed, nil)
			if _, err := s.client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Errorf("our close_notify gave %v", err)
			}
		})
	}
}

// sealAlike checks that both servers seal the same data to the same bytes.
func (s *session) sealAlike(rng *rand.Rand) {
	for range 10 {
		data := randomData(rng)
		s.socket.written.Reset()
		_, theirErr := s.theirs.Write(data)
		sealed, err := s.ours.Seal(nil, data)
		if check(s.t, errors.Join(err, theirErr)); !bytes.Equal(sealed, s.socket.written.Bytes()) {
			s.t.Fatalf("%d bytes were sealed differently", len(data))
		}
		s.toClient(sealed, data)
	}
}

func (s *session) step(rng *rand.Rand) {
	var sealed []byte
	var err error
	switch data := randomData(rng); rng.IntN(6) {
	case 0:
		s.ours = restored(s.ours.State())
	case 1:
		s.ours.DropCiphers()
	case 2: // If it is asked to, the client answers with an update of its own.
		sealed, err = s.ours.sealKeyUpdate(nil, rng.IntN(2) == 0)
		check(s.t, err)
		fallthrough
	case 3:
		sealed, err = s.ours.Seal(sealed, data)
		check(s.t, err)
		s.toClient(sealed, data)
	default:
		_, err = s.client.Write(data)
		check(s.t, err)
		for len(data) > 0 {
			got, err := s.open()
			if err != nil || !bytes.HasPrefix(data, got) {
				s.t.Fatalf("we read other data, and %v", err)
			}
			data = data[len(got):]
		}
	}
}

// crypto/tls lets nobody choose a suite, but takes ChaCha20 where it has no AES in hardware. It never takes AES-256, so
// that suite is compared with OpenSSL's and Java's, in test/sdk.
func TestAgainstCryptoTLSWithChaCha20(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^TestAgainstCryptoTLS$")
	cmd.Env = append(os.Environ(), "GODEBUG=cpu.aes=off")
	if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("CHACHA20")) {
		t.Errorf("%v:\n%s", err, out)
	}
}
