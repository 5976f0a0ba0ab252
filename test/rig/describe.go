package rig

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// Describe gives "BEGIN FRESH", "LIVE", "END 7", "+[alice] -[]", or a message's content.
func Describe(t testing.TB, c *protocol.Command) string {
	t.Helper()
	var (
		begin      protocol.Begin
		m          protocol.MessageCommand
		membership protocol.Membership
	)
	switch c.GetType() {
	case protocol.CommandType_BEGIN:
		testenv.Check(t, proto.Unmarshal(c.GetData(), &begin))
		if begin.Snapshot != nil {
			return fmt.Sprintf("BEGIN %v %s", begin.GetReason(), begin.GetSnapshot())
		}
		return fmt.Sprint("BEGIN ", begin.GetReason())
	case protocol.CommandType_END:
		return fmt.Sprint("END ", c.GetCode())
	case protocol.CommandType_MEMBERSHIP:
		testenv.Check(t, proto.Unmarshal(c.GetData(), &membership))
		return fmt.Sprintf("+%v -%v", membership.GetAdded(), membership.GetRemoved())
	case protocol.CommandType_MESSAGE:
		testenv.Check(t, proto.Unmarshal(c.GetData(), &m))
		return m.GetContent()
	default:
		return c.GetType().String()
	}
}
