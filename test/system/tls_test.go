package system

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestWSSSurvivesAnUpgradeARevertAndARenewal(t *testing.T) {
	t.Parallel()
	cluster, dir := rig.New(t), t.TempDir()
	cluster.StateServer()
	flags := rig.TLSFlags(t, dir)
	g := cluster.Gateway(flags...)
	chat, jsonChat := cluster.Chat(100, 20, g), rig.StartJSONChat(t, cluster.Token, g.URL, g.URL)
	for range 2 {
		next := cluster.TakeOver(g, flags...)
		g.Terminate()
		g = next
		chat.AwaitTraffic()
	}

	renewed := testenv.NewCertificate(func(c *x509.Certificate) { c.NotAfter = time.Now().AddDate(0, 2, 0) })
	chainFile, _ := renewed.Write(t, dir)
	g.AwaitMetric(float64(renewed.Leaf.NotAfter.Unix()), "holdfast_gateway_tls_certificate_expiry_timestamp_seconds")
	check(t, os.WriteFile(chainFile, testenv.NewCertificate().Chain, 0o600))
	g.AwaitMetric(1, "holdfast_gateway_tls_certificate_invalid")
	g.AwaitLog("private key does not match")
	chat.FinishUnbroken()
	jsonChat.FinishUnbroken()
}

func TestNoTLSSecretReachesALogOrAProfile(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	flags := append(rig.TLSFlags(t, t.TempDir()), "--pprof", "--log-level", "debug")
	old := cluster.Gateway(flags...)
	var keyLog strings.Builder
	config := testenv.ClientTLS()
	config.KeyLogWriter = &keyLog
	conn, err := tls.Dial("tcp", old.Addr, config)
	check(t, err)
	defer conn.Close()
	next := cluster.TakeOver(old, flags...)
	_, err = io.WriteString(conn.NetConn(), "a bad record")
	check(t, err)
	next.AwaitMetric(1, "holdfast_gateway_closes_total", `reason="tls"`)

	pages := []string{old.Log(), next.Log()}
	for _, page := range []string{"/metrics", "/debug/pprof/goroutine?debug=2", "/debug/pprof/allocs?debug=1"} {
		for _, g := range []*rig.Gateway{old, next} {
			text, err := g.Get(page)
			check(t, err)
			pages = append(pages, text)
		}
	}
	shown := strings.Join(pages, "")
	for line := range strings.Lines(keyLog.String()) {
		words := strings.Fields(line)
		secret, _ := hex.DecodeString(words[2])
		if strings.Contains(shown, words[2][:16]) || strings.Contains(shown, string(secret[:8])) {
			t.Errorf("%s is shown", words[0])
		}
	}
	expectEqual(t, "the number of secrets", strings.Count(keyLog.String(), "\n"), 4)
}

func TestChatAndBenchTrustAPrivateAuthority(t *testing.T) {
	t.Parallel()
	_, url := rig.Dev(t, rig.TLSFlags(t, t.TempDir())...)
	for want, args := range map[string][]string{
		"hello":   {"chat", "--token", "alice", "--to", "bob"},
		"connect": {"bench", "idle", "--clients", "3", "--duration", "10ms"},
	} {
		run := func(more ...string) string {
			cmd := exec.CommandContext(t.Context(), testenv.Build(t, "./cmd/holdfast"), append(append(args, "--url", url), more...)...)
			cmd.Stdin = strings.NewReader("hello\n")
			out, err := cmd.CombinedOutput()
			return fmt.Sprintf("%v: %s", err, out)
		}
		if got := run(); !strings.HasPrefix(got, "exit status") || !strings.Contains(got, "--ca-file") {
			t.Errorf("%s without the authority gave %s", args[0], got)
		}
		if got := run("--ca-file", testenv.AuthorityFile(t)); !strings.HasPrefix(got, "<nil>") || !strings.Contains(got, want) {
			t.Errorf("%s gave %s", args[0], got)
		}
		if got := run("--url", "ws"+strings.TrimPrefix(url, "wss")); args[0] == "chat" && !strings.Contains(got, "Connect with wss://") {
			t.Errorf("chat without TLS gave %s", got)
		}
	}
}
