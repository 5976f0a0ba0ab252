package gateway

import (
	"fmt"
	"slices"
	"testing"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
)

func TestInboxDoesNotWaitForItsTurn(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	server.adjust = func(_ *state.Call, a *state.Answer) {
		for i := 0; a.GetReceive() != nil && i < 50; i++ {
			a.GetReceive().Changes = append(a.GetReceive().Changes, &state.SubscriptionChange{Cursor: &protocol.Cursor{Stream: fmt.Sprint("s", i)}})
		}
	}
	start(t, server).connect().write(commandFrame(protocol.CommandType_LOGIN, "alice"))
	server.awaitCall("s49")
	server.locked(func() {
		first := slices.IndexFunc(server.calls, func(c *state.Call) bool { return c.GetOpen() != nil })
		if got := server.calls[first].GetOpen().GetCursor().GetStream(); got != "s0" {
			t.Errorf("%s was opened before the login's first stream", got)
		}
	})
}
