//go:build sdk

package sdk

import (
	"fmt"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// This test is in a suite without the race detector, under which it takes six times the CPU. Package rig crashes a
// gateway under fewer clients with the detector on. It is not parallel, as it takes most of the descriptors that this
// process may open.
func TestClientsThatReconnectAtOnceAllGetIn(t *testing.T) {
	const clients = 15000
	cluster := rig.New(t)
	cluster.StateServer()
	// The clients share one process, which can take long to get round to a socket that it has opened.
	patient := []string{"--login-timeout", "5m"}
	g := cluster.Gateway(patient...)
	chatting := cluster.Chat(clients, 0, g)
	g.Kill()
	cluster.LaunchGateway(g.Addr, patient...)
	testenv.EventuallyWithin(t, 5*time.Minute, "everyone to be back", func() error {
		if back := chatting.Progress().Reconnects; back < clients {
			return fmt.Errorf("%d are", back)
		}
		return nil
	})
	if report := chatting.Finish(); report.Closes[protocol.CloseTimeout]+report.Closes[protocol.CloseOverloaded] > 0 {
		t.Errorf("closes by code: %v", report.Closes)
	}
}
