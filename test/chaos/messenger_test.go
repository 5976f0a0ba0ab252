package chaos

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/chaos/check"
)

const (
	// messengerPrefix starts the ID of every messenger.
	messengerPrefix = "messenger"
	// recentMessages is how many of its latest deliveries a messenger picks from, to mark or amend.
	recentMessages = 12
)

// A messenger is what makes a client the device of a messenger's user. It has one command under way at a time, and
// repeats that until it is acknowledged or refused. The client's mutex guards it.
type messenger struct {
	conversations []string // all that the user can have
	recent        []delivered
	pending       *pendingCommand
	paused        bool // it starts no new command
	uuids         int

	writes    []*check.Write
	lists     []check.List
	sightings []check.Sighting
}

// delivered is a message, and where the device got it.
type delivered struct {
	check.Ref
	conversation string
	at           *protocol.Cursor
}

type pendingCommand struct {
	kind     protocol.CommandType
	data     proto.Message
	accept   func(reply []byte, asked time.Duration) error
	inFlight *session // on which it awaits a reply
}

// remember notes a delivery, as something to mark or amend.
func (m *messenger) remember(user string, delivery *protocol.Command) {
	var message protocol.MessageCommand
	if delivery.GetType() != protocol.CommandType_MESSAGE || proto.Unmarshal(delivery.GetData(), &message) != nil {
		return
	}
	if conversation := protocol.ConversationOf(&message, user); conversation != "" {
		m.recent = append(m.recent, delivered{check.RefOf(&message), conversation, delivery.GetCursor()})
		m.recent = m.recent[max(len(m.recent)-recentMessages, 0):]
	}
}

// queueMessengerCommand writes the pending command if it is not awaiting a reply, or else perhaps a new one.
func (c *client) queueMessengerCommand(s *session) {
	m := c.messenger
	if m.pending == nil && !m.paused {
		m.pending = c.nextCommand()
	}
	p, asked := m.pending, time.Since(c.began)
	if p == nil || p.inFlight == s {
		return
	}
	p.inFlight = s
	s.request(p.kind, p.data, func(reply *protocol.Command) {
		p.inFlight = nil
		switch codes.Code(reply.GetCode()) {
		case codes.Unavailable, codes.Unimplemented: // The second is from a released StateServer.
			return
		case codes.OK:
			if err := p.accept(reply.GetData(), asked); err != nil {
				s.garbage("the reply %v: %v", reply, err)
			}
		case codes.PermissionDenied, codes.NotFound, codes.FailedPrecondition, codes.OutOfRange:
			// The user is blocked or has been removed, or the message has been recalled or lost.
			if p.kind == protocol.CommandType_CONVERSATIONS {
				s.garbage("the refusal of its list: %v", reply)
			}
		default:
			s.garbage("the reply %v to %v", reply, p.data)
		}
		m.pending = nil
	})
}

// nextCommand returns a random command, or nil for a tick without one.
func (c *client) nextCommand() *pendingCommand {
	m := c.messenger
	conversation := m.conversations[c.rand.IntN(len(m.conversations))]
	own := slices.DeleteFunc(slices.Clone(m.recent), func(d delivered) bool { return d.Sender != c.record.User })
	pick := func(from []delivered) delivered { return from[c.rand.IntN(len(from))] }

	switch n := c.rand.IntN(20); {
	case n < 6 || len(m.recent) == 0:
		return c.sendTo(conversation)
	case n < 9:
		d := pick(m.recent)
		mark := &protocol.MarkCommand{Conversation: d.conversation, ReadSeq: d.at.GetSeq(), At: d.at}
		return c.write(protocol.CommandType_MARK, mark, d.conversation, d.Ref)
	case n < 10 && len(own) > 0:
		edit := &protocol.Edit{Content: "edit " + c.newUUID()}
		return c.amend(pick(own), &protocol.AmendCommand{Change: &protocol.AmendCommand_Edit{Edit: edit}})
	case n < 11 && len(own) > 0:
		return c.amend(pick(own), &protocol.AmendCommand{Change: &protocol.AmendCommand_Recall{Recall: true}})
	case n < 12:
		react := &protocol.React{Key: fmt.Sprint("key", c.rand.IntN(2)), Remove: c.rand.IntN(3) == 0}
		return c.amend(pick(m.recent), &protocol.AmendCommand{Change: &protocol.AmendCommand_React{React: react}})
	case n < 14:
		return c.configure(conversation)
	case n < 17:
		return c.list(c.rand.IntN(2) == 0)
	case n < 18:
		return c.readMessages(pick(m.recent).conversation)
	default:
		return nil
	}
}

func (c *client) newUUID() string {
	c.messenger.uuids++
	return fmt.Sprint(c.device, "-", c.messenger.uuids)
}

// write records a command that changes something.
func (c *client) write(kind protocol.CommandType, data proto.Message, conversation string, of check.Ref) *pendingCommand {
	w := &check.Write{User: c.record.User, Conversation: conversation, Command: data, Message: of}
	c.messenger.writes = append(c.messenger.writes, w)
	return &pendingCommand{kind: kind, data: data, accept: func([]byte, time.Duration) error {
		w.Acked = time.Since(c.began)
		return nil
	}}
}

func (c *client) sendTo(conversation string) *pendingCommand {
	kind, id, _ := protocol.ParseConversation(conversation)
	uuid := c.newUUID()
	message := &protocol.MessageCommand{
		Uuid: uuid, ReceiverId: id, ConversationType: int32(slices.Index(streamKinds, kind)), Content: "text " + uuid,
	}
	return c.write(protocol.CommandType_MESSAGE, message, conversation, check.Ref{Sender: c.record.User, UUID: uuid})
}

func (c *client) amend(d delivered, amend *protocol.AmendCommand) *pendingCommand {
	amend.Uuid, amend.Conversation, amend.Seq, amend.At = c.newUUID(), d.conversation, d.at.GetSeq(), d.at
	return c.write(protocol.CommandType_AMEND, amend, d.conversation, d.Ref)
}

// configure changes one setting. It turns it off more often than on, so that most messages get through and count.
func (c *client) configure(conversation string) *pendingCommand {
	command := &protocol.ConfigureCommand{Conversation: conversation}
	settings := []**bool{&command.Muted, &command.Pinned, &command.Hidden}
	if strings.HasPrefix(conversation, protocol.KindUser.Stream("")) {
		settings = append(settings, &command.Blocked)
	}
	*settings[c.rand.IntN(len(settings))] = new(c.rand.IntN(5) < 2)
	return c.write(protocol.CommandType_CONFIGURE, command, conversation, check.Ref{})
}

// list asks for the first page, which has room for every row, or for every conversation by name.
func (c *client) list(byName bool) *pendingCommand {
	m, command := c.messenger, new(protocol.ConversationsCommand)
	if byName {
		command.Only = m.conversations
	}
	accept := func(data []byte, asked time.Duration) error {
		reply := new(protocol.ConversationsReply)
		if err := proto.Unmarshal(data, reply); err != nil {
			return err
		}
		m.lists = append(m.lists, check.List{User: c.record.User, Device: c.device, Asked: asked, Reply: reply, Only: byName})
		var shown []*protocol.Command
		for _, row := range reply.GetConversations() {
			shown = append(shown, row.GetLast())
		}
		return c.noteTexts(shown, asked)
	}
	return &pendingCommand{kind: protocol.CommandType_CONVERSATIONS, data: command, accept: accept}
}

func (c *client) readMessages(conversation string) *pendingCommand {
	accept := func(data []byte, asked time.Duration) error {
		var page protocol.HistoryReply
		if err := proto.Unmarshal(data, &page); err != nil {
			return err
		}
		return c.noteTexts(page.GetEntries(), asked)
	}
	command := &protocol.MessagesCommand{Conversation: conversation, Limit: recentMessages}
	return &pendingCommand{kind: protocol.CommandType_MESSAGES, data: command, accept: accept}
}

// noteTexts records which of a reply's messages had their text.
func (c *client) noteTexts(entries []*protocol.Command, asked time.Duration) error {
	for _, e := range entries {
		var message protocol.MessageCommand
		if err := proto.Unmarshal(e.GetData(), &message); err != nil {
			return err
		}
		if check.HasText(&message) {
			sighting := check.Sighting{Message: check.RefOf(&message), User: c.record.User, Asked: asked}
			c.messenger.sightings = append(c.messenger.sightings, sighting)
		}
	}
	return nil
}
