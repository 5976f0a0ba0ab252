package conversation_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/messaging"
	"github.com/holdfast-im/holdfast/stateserver/internal/presence"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// chat is a StateServer's business logic on the stores of a fixture. It keeps every entry as it was pushed.
type chat struct {
	*storetest.Fixture
	service *messaging.Service

	mu     sync.Mutex
	pushed map[string][]*stream.Entry // by stream
	onPush func()                     // may be nil
}

func newChat(f *storetest.Fixture) *chat {
	c := &chat{Fixture: f, pushed: map[string][]*stream.Entry{}}
	push := func(u stream.Update) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.onPush != nil {
			c.onPush()
		}
		if u.Entry != nil && !u.Repeat {
			c.pushed[u.Entry.Cursor.GetStream()] = append(c.pushed[u.Entry.Cursor.GetStream()], u.Entry)
		}
	}
	f.Conversations = conversation.New(f.DB, f.Streams, push)
	c.service = &messaging.Service{
		Streams: f.Streams, Groups: f.Groups, Conversations: f.Conversations, Presence: presence.New(f.Sessions, f.Conversations, push),
		Archiver: f.Archiver,
	}
	return c
}

// withLimits returns a chat on the same Redis, with other limits and keys of its own.
func withLimits(f *storetest.Fixture, limits stream.Limits) *chat {
	return newChat(storetest.New(f.T, f.Client, limits, func(cfg *redisx.Config) { cfg.Name += rand.Text() }))
}

func on(test func(*chat)) func(*storetest.Fixture) {
	return func(f *storetest.Fixture) { test(newChat(f)) }
}

func (c *chat) ref(user, name string) conversation.Ref {
	c.T.Helper()
	ref, err := conversation.NewRef(user, name)
	c.OK(err)
	return ref
}

func message(to, uuid, content string) *protocol.MessageCommand {
	m := &protocol.MessageCommand{Uuid: uuid, Content: content}
	kind, id, _ := protocol.ParseStream(to)
	if m.ReceiverId = id; kind == protocol.KindGroup {
		m.ConversationType = protocol.ConversationGroup
	}
	return m
}

// trySend sends a message whose uuid is its content. The sender "" is the system.
func (c *chat) trySend(from, to, content string) (messaging.Sent, error) {
	m := message(to, content[:min(len(content), 32)], content)
	if from == "" {
		return c.service.Send(c.T.Context(), m)
	}
	return c.service.SendFrom(c.T.Context(), messaging.Client{User: from}, m)
}

func (c *chat) send(from, to, content string) messaging.Sent {
	c.T.Helper()
	sent, err := c.trySend(from, to, content)
	c.OK(err)
	return sent
}

func (c *chat) join(group string, users ...string) {
	c.T.Helper()
	c.OK(c.Groups.AddMembers(c.T.Context(), group, users, c.service.Publisher(c.T.Context())))
}

func (c *chat) mark(user, name string, seq uint64) error {
	return c.Conversations.Mark(c.T.Context(), c.ref(user, name), seq, nil)
}

func (c *chat) configure(user, name string, command *protocol.ConfigureCommand) error {
	return c.service.Configure(c.T.Context(), c.ref(user, name), command)
}

func (c *chat) amend(user, name string, seq uint64, command *protocol.AmendCommand) error {
	command = proto.CloneOf(command)
	command.Seq = seq
	return c.service.AmendFrom(c.T.Context(), messaging.Client{User: user}, c.ref(user, name), command)
}

var recall = &protocol.AmendCommand{Change: &protocol.AmendCommand_Recall{Recall: true}}

func edit(content string) *protocol.AmendCommand {
	return &protocol.AmendCommand{Uuid: rand.Text(), Change: &protocol.AmendCommand_Edit{Edit: &protocol.Edit{Content: content}}}
}

func react(key string, remove bool) *protocol.AmendCommand {
	return &protocol.AmendCommand{Uuid: rand.Text(), Change: &protocol.AmendCommand_React{React: &protocol.React{Key: key, Remove: remove}}}
}

func (c *chat) list(user string, command *protocol.ConversationsCommand) *protocol.ConversationsReply {
	c.T.Helper()
	reply, err := c.Conversations.List(c.T.Context(), user, command)
	c.OK(err)
	return reply
}

// screen describes the first page of a user's list as "TOTAL: ID UNREAD LAST, ...".
func (c *chat) screen(user string) string {
	c.T.Helper()
	reply := c.list(user, nil)
	var rows []string
	for _, row := range reply.GetConversations() {
		rows = append(rows, fmt.Sprint(row.GetId(), " ", row.GetUnread(), " ", c.describe(row.GetLast())))
	}
	return fmt.Sprintf("%d: %s", reply.GetTotalUnread(), strings.Join(rows, ", "))
}

func (c *chat) decode(delivery *protocol.Command) *protocol.MessageCommand {
	m := &protocol.MessageCommand{}
	c.OK(proto.Unmarshal(delivery.GetData(), m))
	return m
}

func (c *chat) describe(delivery *protocol.Command) string {
	switch m := c.decode(delivery); {
	case delivery == nil:
		return "none"
	case m.GetRecalled():
		return "recalled"
	default:
		return m.GetContent()
	}
}

// page describes a page of messages by their contents, with "..." where there are more.
func (c *chat) page(user, name string, command *protocol.MessagesCommand) string {
	c.T.Helper()
	if command == nil {
		command = &protocol.MessagesCommand{}
	}
	page, err := c.Conversations.Messages(c.T.Context(), c.ref(user, name), command)
	c.OK(err)
	var words []string
	if page.MoreNewer {
		words = append(words, "...")
	}
	for _, e := range page.Entries {
		words = append(words, c.describe(e.Delivery()))
	}
	if page.More {
		words = append(words, "...")
	}
	return strings.Join(words, " ")
}

// events returns the events that a replay of a stream gives a user now.
func (c *chat) events(user, name string) (events []*protocol.Event) {
	c.T.Helper()
	for _, e := range c.Open(user, storetest.Fresh(name)).Page.GetEntries() {
		delivery, event := &protocol.Command{}, &protocol.Event{}
		if c.OK(proto.Unmarshal(e.GetPayload(), delivery)); delivery.GetType() == protocol.CommandType_EVENT {
			c.OK(proto.Unmarshal(delivery.GetData(), event))
			events = append(events, event)
		}
	}
	return events
}
