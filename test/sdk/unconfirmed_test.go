//go:build sdk

package sdk

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// Without the replica that it waits for, a StateServer stores and delivers a message, and its sender's reply is 14.
func TestOwnMessageIsNoAcknowledgement(t *testing.T) {
	t.Parallel()
	master := testenv.Redis(t, "--repl-diskless-sync", "no")
	host, port, err := net.SplitHostPort(master.Addr)
	check(t, err)
	replica := testenv.Redis(t, "--replicaof", host, port)
	cluster := rig.New(t, "--redis", master.URL, "--redis-wait-replicas", "1")
	server, gateway := cluster.StateServer(), cluster.Gateway()
	api := server.API

	// Each has a group to itself, so the only message that it gets is its own.
	for _, name := range append([]string{"chat"}, clients...) {
		testenv.Eventually(t, "a group", func() error {
			_, err := api.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: name, UserIds: []string{name}})
			return err
		})
	}
	replica.Stop()
	awaitStored := func(name string) {
		testenv.Eventually(t, "the message of "+name, func() error {
			if len(contents(history(t, api, "group:"+name), name)) == 0 {
				return errors.New("it is not stored")
			}
			return nil
		})
	}
	drivers := make(map[string]*driver)
	for _, name := range clients {
		drivers[name] = startDriver(t, Driver(t, name), gateway.URL, cluster.Token(name))
		drivers[name].order(t, "send", "group:"+name, "id", "hello")
	}
	for _, name := range clients {
		awaitStored(name)
	}
	// Its time limit outlasts the gateway's retries, for its own send and so for those before it.
	cmd := exec.Command(cluster.Binary, "chat", "--url", gateway.URL, "--token", cluster.Token("chat"), "--to", "group:chat", "--timeout", "15s")
	cmd.Stdin = strings.NewReader("hello\n")
	chat := testenv.StartCmd(t, cmd)
	awaitStored("chat")

	// Such a message is not pushed. The gateway finds it at its next renewal, or at once when a StateServer dies.
	api = cluster.StateServer().API
	server.Kill()
	for _, d := range drivers {
		d.await(t, 1, 0)
	}
	if code, log := chat.Wait(), chat.Log(); code != 1 || !strings.Contains(log, "chat: hello") || !strings.Contains(log, "outcome unknown") {
		t.Errorf("holdfast chat exited with %d after:\n%s", code, log)
	}
	testenv.Eventually(t, "a reply 14 for each client", func() error {
		if n := gateway.Metric("holdfast_gateway_unavailable_total"); int(n) < len(drivers) {
			return fmt.Errorf("there are %v", n)
		}
		return nil
	})
	for name, d := range drivers {
		if _, acks := d.progress(); acks > 0 {
			t.Errorf("the %s client reports a send that no replica has", name)
		}
	}

	replica.Start()
	for name, d := range drivers {
		d.await(t, 1, 1)
		d.finish(t)
		compare(t, "the messages of the "+name+" client", []string{"hello"}, contents(history(t, api, "group:"+name), name))
	}
}
