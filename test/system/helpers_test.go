package system

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const (
	login     = protocol.CommandType_LOGIN
	heartbeat = protocol.CommandType_HEARTBEAT
	message   = protocol.CommandType_MESSAGE
	subscribe = protocol.CommandType_SUBSCRIBE
)

func TestMain(m *testing.M) { testenv.Main(m, 6) }

var check = testenv.Check

// to returns a new message for the named stream.
func to(stream, content string) *protocol.MessageCommand {
	kind, id, _ := protocol.ParseStream(stream)
	conversation := map[protocol.StreamKind]int32{protocol.KindGroup: protocol.ConversationGroup, protocol.KindTopic: protocol.ConversationTopic}[kind]
	return &protocol.MessageCommand{Uuid: rand.Text(), SenderId: "backend", ReceiverId: id, ConversationType: conversation, Content: content}
}

// publish sends messages numbered from to last through the backend API, each with padding, and returns the last one's
// cursor.
func publish(t *testing.T, s *rig.StateServer, stream string, from, last, padding int) (cursor *protocol.Cursor) {
	t.Helper()
	for from <= last {
		var batch backend.BatchSendRequest
		for size := 0; from <= last && len(batch.GetMessages()) < 1000 && size < 1<<20; from, size = from+1, size+padding {
			m := to(stream, fmt.Sprint(from))
			m.Extra = make([]byte, padding)
			batch.Messages = append(batch.Messages, m)
		}
		response, err := s.API.BatchSend(t.Context(), &batch)
		check(t, err)
		for _, result := range response.GetResults() {
			if cursor = result.GetCursor(); result.GetCode() != 0 {
				t.Fatalf("send failed: %s", result.GetMsg())
			}
		}
	}
	return cursor
}

// next describes what comes next in a stream, passing over LIVE.
func next(t *testing.T, c *rig.Client, stream string) string {
	t.Helper()
	for {
		if got := rig.Describe(t, c.NextOf(stream)); got != "LIVE" {
			return got
		}
	}
}

// expect reads a stream. It passes over LIVE, unless that is what it expects.
func expect(t *testing.T, c *rig.Client, stream string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		got := rig.Describe(t, c.NextOf(stream))
		if got == "LIVE" && want != got {
			got = next(t, c, stream)
		}
		if got != want {
			t.Fatalf("%s: got %q, want %q", stream, got, want)
		}
	}
}

func expectNumbers(t *testing.T, c *rig.Client, stream string, from, last int) {
	t.Helper()
	for n := from; n <= last; n++ {
		expect(t, c, stream, fmt.Sprint(n))
	}
}

func expectClose(t *testing.T, c *rig.Client, want int) {
	t.Helper()
	if code, reason := c.Closed(); code != want || reason == "" {
		t.Fatalf("closed with %d %q, want %d and a reason", code, reason, want)
	}
}

func awaitOnline(t *testing.T, s *rig.StateServer, user string, want bool) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%s to be online: %t", user, want), func() error {
		response, err := s.API.GetPresence(t.Context(), &backend.GetPresenceRequest{UserIds: []string{user}})
		if err == nil && response.GetUsers()[0].GetOnline() != want {
			err = fmt.Errorf("presence is %v", response)
		}
		return err
	})
}
