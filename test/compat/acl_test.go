package compat

import (
	"testing"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

func TestTheReleasedAccessRulesAreEnoughForWhatTheReleaseDid(t *testing.T) {
	cluster := rig.New(t)
	cluster.Redis.Do("ACL", "SETUSER", "holdfast", "-pttl", "-lset", "-scan")
	today := cluster.StateServer()
	g := cluster.Of(rig.Released).Gateway() // It keeps sessions on the short renewals, whose scripts differ most.
	for range 2 {                           // The second login finds a session, and the topic, already there.
		bob := cluster.Login(g, "bob")
		bob.Must(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: "topic:unwritten"})
		if begin := bob.NextOf("topic:unwritten"); begin.GetType() != protocol.CommandType_BEGIN {
			t.Fatalf("the topic began with %v", begin)
		}
	}
	bob := cluster.Login(g, "bob")
	send(t, today, message(direct, "bob", "hello"))
	expectMessage(t, bob, "user:bob", "hello")
}
