package demo

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"connectrpc.com/connect"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/backend/backendconnect"
	"github.com/holdfast-im/holdfast/api/protocol"
)

const (
	chattyGroup, longGroup = "Release crew", "Build log"
	// builds is how many messages the long group has: more than a page, so that scrolling up loads older ones.
	builds = 60
)

var sampleUsers = []string{"alice", "bob", "carol", "dave"}

// sampleMessages are written as sender, receiver and text. A receiver with a space is a group.
var sampleMessages = [][3]string{
	{"dave", "alice", "Lunch on Thursday?"},
	{"alice", "dave", "Yes. The usual place."},
	{"carol", "alice", "I read the draft. Two small notes, nothing that should hold it up."},
	{"carol", "alice", "Ping me when you have a minute."},
	{"carol", chattyGroup, "The rollout starts in five minutes."},
	{"alice", chattyGroup, "Do we need to warn anyone?"},
	{"carol", chattyGroup, "No. The gateways keep their connections."},
	{"dave", chattyGroup, "Done. Did anyone notice?"},
	{"bob", "alice", "Go offline, write to me and reload the page. Your message will still arrive."},
}

// addSamples gives the messenger some conversations, unless an earlier visit has. They are not added at the start, so that
// those who never open the page get an empty server.
func addSamples(api backendconnect.BackendClient) action {
	var mu sync.Mutex
	return func(ctx context.Context, _ *http.Request) error {
		mu.Lock()
		defer mu.Unlock()
		_, err := api.ListMembers(ctx, connect.NewRequest(&backend.ListMembersRequest{GroupId: chattyGroup, Limit: 1}))
		if connect.CodeOf(err) != connect.CodeNotFound {
			return err
		}
		for _, group := range []string{longGroup, chattyGroup} {
			if _, err := api.AddMembers(ctx, connect.NewRequest(&backend.AddMembersRequest{GroupId: group, UserIds: sampleUsers})); err != nil {
				return err
			}
		}
		for _, user := range sampleUsers {
			mute := &backend.ConfigureRequest{UserId: user, Conversation: protocol.KindGroup.Stream(longGroup), Muted: new(true)}
			if _, err := api.Configure(ctx, connect.NewRequest(mute)); err != nil {
				return err
			}
		}

		var log []*protocol.MessageCommand
		for build := 1; build <= builds; build++ {
			log = append(log, sample(-build, "ci", longGroup, fmt.Sprintf("Build %d passed.", build)))
		}
		if _, err := api.BatchSend(ctx, connect.NewRequest(&backend.BatchSendRequest{Messages: log})); err != nil {
			return err
		}
		for i, m := range sampleMessages { // One at a time, since a batch keeps the order only for each receiver.
			if _, err := api.Send(ctx, connect.NewRequest(&backend.SendRequest{Message: sample(i, m[0], m[1], m[2])})); err != nil {
				return err
			}
		}
		return nil
	}
}

func sample(number int, sender, receiver, text string) *protocol.MessageCommand {
	m := &protocol.MessageCommand{Uuid: fmt.Sprint("sample", number), SenderId: sender, ReceiverId: receiver, Content: text}
	if strings.Contains(receiver, " ") {
		m.ConversationType = protocol.ConversationGroup
	}
	return m
}
