package system

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func run(t *testing.T, stdin string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Build(t, "./cmd/holdfast"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestDevKeepsMessagesOnlyWithRedis(t *testing.T) {
	t.Parallel()
	for want, flags := range map[string][]string{"LIVE": nil, "hello": {"--redis", testenv.Redis(t).URL}} {
		dev, url := rig.Dev(t, flags...)
		if warned := strings.Contains(dev.Log(), "nothing is kept unless --redis"); warned != (flags == nil) {
			t.Errorf("with %v the welcome is:\n%s", flags, dev.Log())
		}
		if out, err := run(t, "hello\n", "chat", "--url", url, "--token", "alice", "--to", "bob"); err != nil {
			t.Fatalf("chat: %v\n%s", err, out)
		}
		bob := rig.Dial(t, url)
		bob.Must(login, &protocol.LoginCommand{Token: "bob"})
		expect(t, bob, "user:bob", "BEGIN FRESH", "hello")
		dev.Signal(syscall.SIGINT)
		expectClose(t, bob, protocol.CloseDraining)
		if code := dev.Wait(); code != 0 || strings.Contains(dev.Log(), "level=") {
			t.Errorf("exit status %d, having said:\n%s", code, dev.Log())
		}

		_, url = rig.Dev(t, flags...)
		bob = rig.Dial(t, url)
		bob.Must(login, &protocol.LoginCommand{Token: "bob"})
		expect(t, bob, "user:bob", "BEGIN FRESH", want)
	}
}

func TestMintedTokenLogsIn(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	token, err := run(t, "", "token", "Zoë {1}", "--jwt-secret-file", cluster.JWTSecretFile, "--subscribe", "prices.*")
	check(t, err)
	c := rig.Dial(t, cluster.Gateway().URL)
	c.Must(login, &protocol.LoginCommand{Token: strings.TrimSpace(token)})
	expect(t, c, "user:Zoë {1}", "BEGIN FRESH")
	c.Must(subscribe, &protocol.SubscribeCommand{Stream: "topic:prices.eur"})
	if reply := c.Call(subscribe, &protocol.SubscribeCommand{Stream: "topic:salaries"}); reply.GetCode() != 7 {
		t.Errorf("another topic got %v", reply)
	}
}

func TestMistakesOnTheCommandLineAreNamed(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"dev --listen :0":                  "--allow-remote",
		"dev --api-listen 0.0.0.0:0":       "--allow-remote",
		"gateway":                          "--cluster-key-file",
		"gateway --max-message-size=large": "64KiB",
		"stateserver":                      "without auth",
		"token alice":                      "--jwt-secret-file",
		"gateway --stateserver 127.0.0.1:1 --cluster-key-file /dev/null": "is empty",
	} {
		if out, err := run(t, "", strings.Fields(args)...); err == nil || !strings.Contains(out, want) {
			t.Errorf("holdfast %s: %v, saying %q; want a failure about %q", args, err, out, want)
		}
	}
}
