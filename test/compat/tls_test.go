package compat

import (
	"testing"

	"github.com/gorilla/websocket"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/test/rig"
)

func TestARevertDrainsTLSAndJSONAndHandsOverTheRest(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server := cluster.Of(rig.Released).StateServer()
	released := cluster.Of(rig.Released).Gateway()
	plain := cluster.Login(released, "plain")

	withoutTLS := cluster.TakeOver(released)
	json := rig.DialJSON(t, withoutTLS.URL)
	withTLS := cluster.TakeOver(released, rig.TLSFlags(t, t.TempDir())...)
	secure := cluster.Login(withTLS, "secure")

	_, err := released.Control.SetRole(t.Context(), &state.SetRoleRequest{Role: state.Role_ROLE_SERVING})
	check(t, err)
	if code, _ := secure.Closed(); code != protocol.CloseDraining {
		t.Errorf("the TLS client was closed with %d", code)
	}
	if _, _, err := json.ReadMessage(); !websocket.IsCloseError(err, protocol.CloseDraining) {
		t.Errorf("the JSON client got %v", err)
	}
	withTLS.AwaitStatus(func(s *state.GatewayStatus) bool {
		return s.GetRole() == state.Role_ROLE_STANDBY && s.GetConnections() == 0
	})
	send(t, server, message(direct, "plain", "still here"))
	expectMessage(t, plain, "user:plain", "still here")
}
