package trial

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// TestReadCounters reads real processes, as the old revision may well be the last release.
func TestReadCounters(t *testing.T) {
	for name, version := range map[string]rig.Version{"today": rig.Today, "released": rig.Released} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := rig.New(t).Of(version)
			server := cluster.StateServer("--before-send-hook-url", "http://"+testenv.FreeAddr(t), "--hook-secret-file", cluster.APIKeyFile)
			gateway := cluster.Gateway("--max-message-size", "1Ki")

			alice := cluster.Login(gateway, "alice")
			alice.Call(protocol.CommandType_MESSAGE, &protocol.MessageCommand{ReceiverId: "bob", Uuid: "1"}) // The hook is down.
			alice.Call(protocol.CommandType_MESSAGE, &protocol.MessageCommand{})                             // This is her own mistake.
			alice.Write(protocol.CommandType_MESSAGE, &protocol.MessageCommand{Content: strings.Repeat("x", 2000)})
			alice.Closed()
			stranger := rig.Dial(t, gateway.URL)
			stranger.Call(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: "forged"})
			stranger.Closed()

			for node, want := range map[*rig.Node]v1alpha1.Counters{
				&server.Node:  {commands: 4, failedCommands: 1, logins: 2, refusedLogins: 1},
				&gateway.Node: {commands: 4, failedCommands: 0, connections: 0, closes: 2, abnormalCloses: 1},
			} {
				testenv.Eventually(t, "the counters", func() error {
					page, err := node.Get("/metrics")
					testenv.Check(t, err)
					got, err := ReadCounters(strings.NewReader(page))
					if diff := cmp.Diff(want, got); diff != "" {
						return fmt.Errorf("(-want +got):\n%s", diff)
					}
					return err
				})
			}
		})
	}
}
