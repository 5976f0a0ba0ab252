//go:build sdk

package sdk

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var cipherSuites = []string{"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"}

// startTLSGateway returns a gateway for wss://, and a function that replaces it with a new process.
func startTLSGateway(t *testing.T) (_ *rig.Cluster, _ *rig.Gateway, upgrade func()) {
	t.Helper()
	cluster, flags := rig.New(t), rig.TLSFlags(t, t.TempDir())
	cluster.StateServer()
	g := cluster.Gateway(flags...)
	return cluster, g, func() {
		cluster.TakeOver(g, flags...)
		g.Terminate()
	}
}

func TestOpenSSLUpdatesKeysCrossesAHandoverAndResumes(t *testing.T) {
	for _, suite := range cipherSuites {
		t.Run(suite, func(t *testing.T) {
			t.Parallel()
			_, g, upgrade := startTLSGateway(t)
			session := filepath.Join(t.TempDir(), "session")
			connect := func(sessionFlag string) (p *testenv.Process, say func(text, answer string)) {
				cmd := exec.Command(testenv.Program(t, "openssl"), "s_client", "-connect", g.Addr, "-ciphersuites", suite, "-msg",
					"-alpn", "http/1.1", "-CAfile", testenv.AuthorityFile(t), "-verify_return_error", sessionFlag, session,
					"-groups", "ffdhe2048:P-256") // The gateway lacks the first, so it asks for another ClientHello.
				stdin, err := cmd.StdinPipe()
				check(t, err)
				p = testenv.StartCmd(t, cmd)
				say = func(text, answer string) {
					_, err := io.WriteString(stdin, text)
					check(t, err)
					p.AwaitLog(answer)
				}
				say("GET / HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"+
					"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n", "101 Switching")
				return p, say
			}
			const ping, closeFrame = "\x89\x86\x00\x00\x00\x00", "\x88\x80\x00\x00\x00\x00"

			first, say := connect("-sess_out")
			say("K\n", "KEYUPDATE") // It asks for ours too.
			upgrade()
			say(ping+"ping-1", "ping-1")
			say(ping+"ping-2", "ping-2")
			say(closeFrame, "closed")
			first.Wait()
			second, say := connect("-sess_in")
			say(closeFrame, "closed")
			second.Wait()

			for _, want := range []string{
				"New, TLSv1.3, Cipher is " + suite, "Reused, TLSv1.3", "ALPN protocol: http/1.1",
				"<<< TLS 1.3, Handshake [length 0005], KeyUpdate", "<<< TLS 1.3, Alert [length 0002], warning close_notify",
			} {
				if !strings.Contains(first.Log()+second.Log(), want) {
					t.Errorf("OpenSSL does not say %q", want)
				}
			}
		})
	}
}

// trustingEnv returns the environment in which every client trusts the tests' authority, as docs/tls.md describes.
// Java also updates its keys after each kilobyte.
func trustingEnv(t *testing.T, suite string) []string {
	t.Helper()
	dir, authority := t.TempDir(), testenv.AuthorityFile(t)
	java, err := filepath.EvalSymlinks(testenv.Program(t, "java"))
	check(t, err)
	out, err := exec.Command(filepath.Join(filepath.Dir(java), "keytool"),
		"-importcert", "-noprompt", "-file", authority, "-keystore", dir+"/trust.p12", "-storepass", "changeit").CombinedOutput()
	if err != nil {
		t.Fatalf("keytool: %v: %s", err, out)
	}
	write(t, dir, "security", "jdk.tls.keyLimits=AES/GCM/NoPadding KeyUpdate 2^10, ChaCha20-Poly1305 KeyUpdate 2^10")
	return append(os.Environ(), "SSL_CERT_FILE="+authority, "NODE_EXTRA_CA_CERTS="+authority, fmt.Sprintf(
		"JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=%s/trust.p12 -Djavax.net.ssl.trustStorePassword=changeit "+
			"-Djava.security.properties=%[1]s/security -Djdk.tls.client.cipherSuites=%s", dir, suite))
}

func TestClientsChatOverTLSThroughAnUpgrade(t *testing.T) {
	for _, run := range [][2]string{
		{"go"}, {"js"}, {"java", cipherSuites[0]}, {"java", cipherSuites[1]}, {"java", cipherSuites[2]}, {"okhttp", cipherSuites[0]},
	} {
		t.Run(strings.TrimSpace(run[0]+" "+run[1]), func(t *testing.T) {
			t.Parallel()
			cluster, g, upgrade := startTLSGateway(t)
			cmd := Driver(t, run[0])
			cmd.Env = trustingEnv(t, run[1])
			d := startDriver(t, cmd, g.URL, cluster.Token(user))
			const each = 20
			chat := func(from int) {
				for n := from; n < from+each; n++ {
					d.order(t, "send", peerInbox, n, strings.Repeat("x", 1000*n+1))
				}
				d.await(t, from+each, from+each)
			}
			chat(0)
			upgrade()
			chat(each)
			if logins := d.finish(t).logins; logins != 1 {
				t.Errorf("it logged in %d times", logins)
			}
		})
	}
}
