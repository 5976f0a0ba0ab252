//go:build linux

package main

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// conversationTrials measure what conversations cost, and what they add to the cost of a message.
var conversationTrials = []trial{
	{name: "screen", run: firstScreen, withoutBase: true, api: true, history: defaultHistorySize},
	{name: "direct", run: saturated(load.Direct)},
	{name: "full", run: fullInboxes, gatewayFlags: []string{"--command-rate=0"}},
	{name: "group", run: groupMessages, api: true},
	{name: "marks", run: marks, withoutBase: true, api: true},
	{name: "rows", run: rowMemory, withoutBase: true, api: true, history: defaultHistorySize},
}

const (
	// defaultHistorySize is the StateServer's own default, which has room for 9,000 unread messages.
	defaultHistorySize = 10000
	// A first screen has so many rows of the list, and so many messages of the first row.
	screenRows, screenMessages = 30, 50
	smallGroup                 = 3
)

// An account is a number of users whose inboxes are alike.
type account struct {
	name          string
	peers, unread int
	users         []string
}

// firstScreen has the two kinds of user take turns, so that a drifting machine favours neither.
func firstScreen(s *trialRun) {
	const turns = 4
	accounts := []*account{
		{name: "busy", peers: max(s.count(2000), screenRows), unread: max(s.count(9000), screenRows)},
		{name: "light", peers: screenRows, unread: screenRows},
	}
	for _, a := range accounts {
		a.users = userIDs(a.name, s.count(10))
		s.forEach(a.users, func(user string) error { return s.store(a.messages(user, screenMessages-1)) })
		for _, user := range a.users { // The first screen of all builds the list.
			bytes, err := s.drawScreen(a, user)
			testenv.Check(s.t, err)
			s.figures[a.name+".bytes"] = max(s.figures[a.name+".bytes"], float64(bytes))
		}
	}
	screens := s.count(25)
	for range turns {
		for _, a := range accounts {
			s.cpu(a.name, s.seconds(1), func() float64 {
				s.forEach(a.users, func(user string) (err error) {
					for i := 0; i < screens && err == nil; i++ {
						_, err = s.drawScreen(a, user)
					}
					return err
				})
				return float64(turns * screens * len(a.users))
			})
		}
	}
	s.figures["times"] = s.figures["busy"] / s.figures["light"]
}

// messages returns a user's inbox: own messages to the first peer, and then the unread ones, from each peer in turn and
// lastly from the first. So that peer's row is at the top, and its messages are spread over the whole inbox.
func (a *account) messages(user string, own int) (messages []*protocol.MessageCommand) {
	peers := userIDs(user+"-peer", a.peers) // of about 20 bytes each
	for range own {
		messages = append(messages, newMessage(user, protocol.ConversationDirect, peers[0]))
	}
	for i := a.unread - 1; i >= 0; i-- {
		messages = append(messages, newMessage(peers[i%a.peers], protocol.ConversationDirect, user))
	}
	return messages
}

// drawScreen fetches a first screen on a new connection, checks that it is whole, and returns its size.
func (s *trialRun) drawScreen(a *account, user string) (bytes int, err error) {
	c, err := s.login(user, 1)
	if err != nil {
		return 0, err
	}
	defer c.socket.Reset()
	var list protocol.ConversationsReply
	err = c.call(protocol.CommandType_CONVERSATIONS, &protocol.ConversationsCommand{Limit: screenRows}, &list)
	if err != nil {
		return 0, err
	}
	if rows, unread := len(list.GetConversations()), int(list.GetTotalUnread()); rows != screenRows || unread != a.unread {
		return 0, fmt.Errorf("%s has %d rows and %d unread, not %d and %d", user, rows, unread, screenRows, a.unread)
	}
	var page protocol.HistoryReply
	request := &protocol.MessagesCommand{Conversation: list.GetConversations()[0].GetId(), Limit: screenMessages}
	if err := c.call(protocol.CommandType_MESSAGES, request, &page); err != nil {
		return 0, err
	}
	if n := len(page.GetEntries()); n != screenMessages {
		return 0, fmt.Errorf("%s has a page of %d messages, not %d", user, n, screenMessages)
	}
	return c.bytes, nil
}

// fullInboxes sends direct messages between so few users that history is being trimmed. A list must take in each entry
// before it goes, which the trial direct ends too soon to see.
func fullInboxes(s *trialRun) {
	pairs := s.count(50)
	gen := s.generator(load.Direct, pairs)
	s.connect(gen)
	messages := pairs * s.count(historySize)
	plan := load.Plan{Messages: messages, InFlight: s.count(1000)}
	s.send(gen, plan)
	s.cpu("message", s.seconds(5), func() float64 { return float64(s.send(gen, plan).Sent) })
}

// groupMessages gives each of many small groups one sender.
func groupMessages(s *trialRun) {
	gen := s.generator(load.Idle, smallGroup*s.count(1000))
	groups := map[string][]string{}
	for members := range slices.Chunk(gen.Users, smallGroup) {
		group := members[0].ID + "-g"
		for _, u := range members {
			u.Groups, groups[group] = []string{group}, append(groups[group], u.ID)
		}
		gen.AddFlow(members[0], protocol.ConversationGroup, group, members...)
	}
	s.addMembers(groups)
	traffic(s, gen, load.Plan{InFlight: s.count(1000)}, 2, 5)
}

// marks has connected users mark one message after another, by turns in a group of them all and in a small one. Each
// waits for the reply and for its own event.
func marks(s *trialRun) {
	const turns = 10
	users := userIDs("reader", max(s.count(1000), smallGroup))
	groups := map[string][]string{"large": users}
	groupOf := map[string]map[string]string{"large": {}, "small": {}} // by size and user
	for members := range slices.Chunk(users, smallGroup) {
		groups[members[0]] = members
		for _, user := range members {
			groupOf["large"][user], groupOf["small"][user] = "large", members[0]
		}
	}
	s.addMembers(groups)

	callers := map[string]*caller{}
	seqs := map[string][]uint64{} // of each group's messages
	for group := range groups {
		for range 1 + turns {
			request := &backend.SendRequest{Message: newMessage("author", protocol.ConversationGroup, group)}
			sent, err := s.server.API.Send(s.t.Context(), request)
			testenv.Check(s.t, err)
			seqs[group] = append(seqs[group], sent.GetCursor().GetSeq())
		}
	}
	for _, user := range users {
		c, err := s.login(user, 1+len(groupOf))
		testenv.Check(s.t, err)
		s.t.Cleanup(c.socket.Reset)
		callers[user] = c
	}

	markAll := func(size string, message int) float64 {
		s.forEach(users, func(user string) error {
			group := groupOf[size][user]
			mark := &protocol.MarkCommand{Conversation: protocol.KindGroup.Stream(group), ReadSeq: seqs[group][message]}
			if err := callers[user].call(protocol.CommandType_MARK, mark, nil); err != nil {
				return err
			}
			return callers[user].await(protocol.CommandType_EVENT)
		})
		return float64(turns * len(users))
	}
	sizes := []string{"large", "small"}
	for _, size := range sizes {
		markAll(size, 0) // A first mark costs more than the rest.
	}
	for turn := 1; turn <= turns; turn++ {
		for _, size := range sizes {
			s.cpu(size, s.seconds(1), func() float64 { return markAll(size, turn) })
		}
		slices.Reverse(sizes)
	}
	s.figures["times"] = s.figures["large"] / s.figures["small"]
}

// rowMemory lists inboxes that have one message from each peer, and have never been listed.
func rowMemory(s *trialRun) {
	a := &account{peers: s.count(2000), unread: s.count(2000), users: userIDs("user", 1+s.count(10))}
	s.forEach(a.users, func(user string) error { return s.store(a.messages(user, 0)) })
	list := func(user string) {
		page, err := s.server.API.ListConversations(s.t.Context(), &backend.ListConversationsRequest{UserId: user})
		testenv.Check(s.t, err)
		if unread := int(page.GetTotalUnread()); unread != a.unread {
			s.t.Fatalf("%s has %d unread, not %d", user, unread, a.unread)
		}
	}
	list(a.users[0]) // This loads the scripts, whose memory is not the rows'.
	before, measured := s.redisBytes(), a.users[1:]
	for _, user := range measured {
		list(user)
	}
	s.figures["row"] = (s.redisBytes() - before) / float64(len(measured)*a.peers)
}

func userIDs(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprintf("%s-%05d", prefix, i))
	}
	return ids
}

func newMessage(sender string, conversation int32, receiver string) *protocol.MessageCommand {
	uuid := (rand.Text() + rand.Text())[:36] // as long as a real one
	return &protocol.MessageCommand{
		Uuid: uuid, SenderId: sender, ConversationType: conversation, ReceiverId: receiver,
		Content: strings.Repeat("x", messageBytes),
	}
}

// forEach calls do for each name, up to 100 at a time, and ends the trial if a call fails.
func (s *trialRun) forEach(names []string, do func(name string) error) {
	var calls errgroup.Group
	calls.SetLimit(100)
	for _, name := range names {
		calls.Go(func() error { return do(name) })
	}
	testenv.Check(s.t, calls.Wait())
}

// addMembers makes groups, which are given with their members.
func (s *trialRun) addMembers(groups map[string][]string) {
	s.forEach(slices.Collect(maps.Keys(groups)), func(group string) error {
		_, err := s.server.API.AddMembers(s.t.Context(), &backend.AddMembersRequest{GroupId: group, UserIds: groups[group]})
		return err
	})
}

// store sends messages through the backend API. A batch keeps the order only for each receiver, so each has just one.
// Any goroutine may call it.
func (s *trialRun) store(messages []*protocol.MessageCommand) error {
	const maxBatch = 1000
	for len(messages) > 0 {
		n := 1
		for n < min(len(messages), maxBatch) && messages[n].GetReceiverId() == messages[0].GetReceiverId() {
			n++
		}
		sent, err := s.server.API.BatchSend(s.t.Context(), &backend.BatchSendRequest{Messages: messages[:n]})
		if err != nil {
			return err
		}
		for _, result := range sent.GetResults() {
			if result.GetCode() != 0 {
				return fmt.Errorf("a message failed with code %d: %s", result.GetCode(), result.GetMsg())
			}
		}
		messages = messages[n:]
	}
	return nil
}
