//go:build proxies

package system

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// frontProxy is nginx or HAProxy, with a configuration from examples/proxies, before two gateways.
type frontProxy struct {
	*testenv.Process
	cluster  *rig.Cluster
	gateways []*rig.Gateway
	flags    []string // of the gateways
	front    *rig.Gateway
	reload   func()
}

// startProxy sets a limit on the life of old workers, if it is given one.
func startProxy(t *testing.T, example, workerLimit string) *frontProxy {
	t.Helper()
	dir, addr := t.TempDir(), testenv.FreeAddr(t)
	p := &frontProxy{cluster: rig.New(t), flags: []string{"--trusted-proxies", "127.0.0.1"}, front: &rig.Gateway{Addr: addr, URL: "wss://" + addr}}
	if strings.Contains(example, "passthrough") {
		p.flags = append(append(p.flags, "--proxy-protocol"), rig.TLSFlags(t, t.TempDir())...)
	}
	p.cluster.StateServer()
	p.gateways = []*rig.Gateway{p.cluster.Gateway(p.flags...), p.cluster.Gateway(p.flags...)}
	certificate := testenv.NewCertificate()
	certificate.Write(t, dir)
	check(t, os.WriteFile(filepath.Join(dir, "tls.pem"), slices.Concat(certificate.Chain, certificate.Key), 0o600))

	text, err := os.ReadFile(filepath.Join(testenv.Root(t), "examples/proxies", example))
	check(t, err)
	config := strings.NewReplacer("10.0.1.1:8002", p.gateways[0].Addr, "10.0.1.2:8002", p.gateways[1].Addr,
		"listen 443", "listen "+addr, "bind :443", "bind "+addr, "/etc/holdfast", dir).Replace(string(text))
	path := filepath.Join(dir, example)
	if strings.HasPrefix(example, "nginx") {
		p.startNginx(t, path, config, workerLimit)
	} else {
		p.startHAProxy(t, path, config, workerLimit)
	}
	t.Cleanup(p.stop) // Killing the master would leave its workers.
	testenv.Eventually(t, "the proxy", func() error { _, err := testenv.ServedCertificate(addr); return err })
	return p
}

func (p *frontProxy) startNginx(t *testing.T, path, config, workerLimit string) {
	dir := filepath.Dir(path)
	var temporary strings.Builder
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		fmt.Fprintf(&temporary, "%s_temp_path %s/%[1]s;", kind, dir)
	}
	config = "daemon off; error_log stderr notice; pid " + dir + "/pid;\n" + strings.Replace(config, "\nhttp {", "\nhttp {"+temporary.String(), 1)
	program, err := filepath.EvalSymlinks(testenv.Program(t, "nginx"))
	check(t, err)
	for _, dir := range []string{"../usr/lib", "../lib"} { // from the program that is unpacked in bin/, or from the system's
		if module, err := filepath.EvalSymlinks(filepath.Join(filepath.Dir(program), dir, "nginx/modules/ngx_stream_module.so")); err == nil {
			config = "load_module " + module + ";\n" + config
		}
	}
	if workerLimit != "" {
		config += "worker_shutdown_timeout " + workerLimit + ";\n"
	}
	check(t, os.WriteFile(path, []byte(config), 0o600))
	p.Process = testenv.Start(t, program, "-e", "stderr", "-p", dir, "-c", path)
	p.reload = func() {
		p.Signal(syscall.SIGHUP)
		p.AwaitLog("gracefully shutting down")
	}
}

func (p *frontProxy) startHAProxy(t *testing.T, path, config, workerLimit string) {
	if workerLimit != "" {
		config = "global\n  hard-stop-after " + workerLimit + "\n" + config
	}
	check(t, os.WriteFile(path, []byte(config), 0o600))
	p.Process = testenv.Start(t, testenv.Program(t, "haproxy"), "-W", "-db", "-f", path)
	p.AwaitLog("Loading success")
	p.reload = func() {
		p.Signal(syscall.SIGUSR2)
		p.AwaitLog("Proxy chat stopped")
	}
}

func (p *frontProxy) stop() {
	if !p.Exited() {
		p.Signal(syscall.SIGTERM)
		p.Wait()
	}
}

func TestProxies(t *testing.T) {
	const clients = 20
	for _, example := range []string{"nginx-passthrough.conf", "nginx-terminate.conf", "haproxy-passthrough.cfg", "haproxy-terminate.cfg"} {
		t.Run(example+": an upgrade and a reload close nothing, and a stop closes all", func(t *testing.T) {
			t.Parallel()
			p := startProxy(t, example, "")
			chat, jsonChat := p.cluster.Chat(clients, 0, p.front), rig.StartJSONChat(t, p.cluster.Token, p.front.URL, p.front.URL)
			p.cluster.TakeOver(p.gateways[0], p.flags...)
			p.gateways[0].Terminate()
			p.reload()
			last := p.cluster.Login(p.front, "alice")
			chat.FinishUnbroken()
			jsonChat.FinishUnbroken()

			p.stop()
			if code, _ := last.Closed(); code != 1006 {
				t.Errorf("the close code is %d", code)
			}
		})
		t.Run(example+": a limit on old workers makes a reload close all", func(t *testing.T) {
			t.Parallel()
			p := startProxy(t, example, "1s")
			chat := p.cluster.Chat(clients, 0, p.front)
			p.reload()
			testenv.Eventually(t, "the closes", func() error {
				if n := chat.Progress().Closed(); n < clients {
					return fmt.Errorf("%d have closed", n)
				}
				return nil
			})
			if report := chat.Finish(); report.Closed() != clients || report.Closes[protocol.CloseDraining] > 0 {
				t.Errorf("closes by code: %v", report.Closes)
			}
		})
	}
}
