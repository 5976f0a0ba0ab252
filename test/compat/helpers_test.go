package compat

import (
	"testing"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const (
	direct = protocol.ConversationDirect
	group  = protocol.ConversationGroup
	topic  = protocol.ConversationTopic
)

func TestMain(m *testing.M) { testenv.Main(m, 4) }

// eachWay runs a test for the upgrade from the release, and for the revert to it.
func eachWay(t *testing.T, test func(t *testing.T, from, to rig.Version)) {
	t.Run("upgrade", func(t *testing.T) { t.Parallel(); test(t, rig.Released, rig.Today) })
	t.Run("revert", func(t *testing.T) { t.Parallel(); test(t, rig.Today, rig.Released) })
}

// message returns a message whose content is also its uuid, so that an equal one is a repeat.
func message(conversation int32, receiver, content string) *protocol.MessageCommand {
	return &protocol.MessageCommand{Uuid: content, SenderId: "backend", ConversationType: conversation, ReceiverId: receiver, Content: content}
}

func send(t *testing.T, s *rig.StateServer, m *protocol.MessageCommand) *protocol.Cursor {
	t.Helper()
	response, err := s.API.Send(t.Context(), &backend.SendRequest{Message: m})
	check(t, err)
	return response.GetCursor()
}

func addMembers(t *testing.T, s *rig.StateServer, groupID string, users ...string) {
	t.Helper()
	_, err := s.API.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: groupID, UserIds: users})
	check(t, err)
}

// expectMessage checks the content of a stream's next message.
func expectMessage(t *testing.T, c *rig.Client, stream, want string) {
	t.Helper()
	for {
		if command := c.NextOf(stream); command.GetType() == protocol.CommandType_MESSAGE {
			if got := rig.Describe(t, command); got != want {
				t.Fatalf("%s: got %q, want %q", stream, got, want)
			}
			return
		}
	}
}

var check = testenv.Check
