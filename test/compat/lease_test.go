package compat

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

const leaseMode = "holdfast_gateway_lease_mode"

// A released StateServer cuts the life of the keys that it writes to 2 minutes, so a gateway must go back to renewing them.
func TestAnyReleasedProcessEndsLeaseMode(t *testing.T) {
	for name, start := range map[string]func(*rig.Cluster){
		"StateServer": func(c *rig.Cluster) { c.StateServer() },
		"gateway":     func(c *rig.Cluster) { c.Gateway() },
	} {
		t.Run(name, func(t *testing.T) {
			cluster := rig.New(t)
			cluster.Of(rig.Today).StateServer()
			g := cluster.Gateway()
			g.AwaitMetric(1, leaseMode)
			start(cluster.Of(rig.Released))
			g.AwaitMetric(0, leaseMode)
		})
	}
}

func TestReleaseReadsWhatLeaseModeWrote(t *testing.T) {
	cluster := rig.New(t)
	today := cluster.Of(rig.Today).StateServer()
	g := cluster.Gateway()
	g.AwaitMetric(1, leaseMode)
	bob := cluster.Login(g, "bob")
	bob.NextOf("user:bob")
	first := send(t, today, message(direct, "bob", "first"))

	released := cluster.Of(rig.Released).StateServer()
	today.Terminate()
	if again := send(t, released, message(direct, "bob", "first")); !proto.Equal(first, again) {
		t.Errorf("a message is at %v, and its repeat at %v", first, again)
	}
	send(t, released, message(direct, "bob", "second"))
	expectMessage(t, bob, "user:bob", "first")
	expectMessage(t, bob, "user:bob", "second")

	presence, err := released.API.GetPresence(t.Context(), &backend.GetPresenceRequest{UserIds: []string{"bob"}})
	check(t, err)
	_, err = released.API.Kick(t.Context(), &backend.KickRequest{UserId: "bob"})
	check(t, err)
	if code, _ := bob.Closed(); code != protocol.CloseKicked || !presence.GetUsers()[0].GetOnline() {
		t.Errorf("closed with %d, after the presence %v", code, presence)
	}
}
