package holdfast

import (
	"bytes"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Message is a message, to send or as received. Encoded, it is at most 64 KiB.
type Message struct {
	// To is the user, group or topic that the message is for.
	To Stream
	// Content is UTF-8 text. Other bytes go in Extra.
	Content string
	Extra   []byte
	// Type is the application's own kind of message.
	Type int32
	// ID makes a repeat harmless: within the server's dedupe window a message is stored once for each sender, To and
	// ID. Send picks one if it is empty.
	ID string
	// Ephemeral messages are not stored. They reach those who are connected and keeping up.
	Ephemeral bool

	// From and SentAt are set by the server.
	From   string
	SentAt time.Time

	// ReplyTo names the message that this one answers, if any.
	ReplyTo *MessageRef

	// Revision is set by the server, as are the fields after it. It is 0 at first, and rises with each edit, recall or
	// reaction. Of two versions of a message, keep the one with the higher revision.
	Revision uint32
	// Recalled means that the message has been taken back. It then has no Content, Extra, ReplyTo or Reactions.
	Recalled bool
	// EditedAt is when it was last edited, or zero.
	EditedAt time.Time
	// Reactions are in the order in which their keys were first used.
	Reactions []Reaction
}

// MessageRef names a message within its conversation. Unlike a cursor, it is the same for both users of a direct one.
type MessageRef struct {
	From, ID string
}

// Reaction is the users who have reacted to a message with one key, such as an emoji.
type Reaction struct {
	Key string
	// Users are in the order in which they reacted.
	Users []string
}

// StoredMessage is a message of a conversation, with the cursor by which it is marked as read or amended.
type StoredMessage struct {
	Message
	Cursor Cursor
}

// Ref returns the name by which to reply to the message, or to open a timeline around it.
func (m *Message) Ref() *MessageRef { return &MessageRef{From: m.From, ID: m.ID} }

// Conversation returns the conversation in which a user sees a received message. For a topic's, it returns the topic.
func (m *Message) Conversation(user string) Stream {
	switch {
	case m.To != User(m.To.ID()) || m.From == user:
		return m.To
	case m.From == "":
		return System
	default:
		return User(m.From)
	}
}

// decodeMessage returns nil unless the frame holds a message.
func decodeMessage(frame *protocol.Command) *Message {
	var m protocol.MessageCommand
	if frame.GetType() != protocol.CommandType_MESSAGE || proto.Unmarshal(frame.GetData(), &m) != nil {
		return nil
	}
	return messageFromWire(&m)
}

// messageFromWire returns a message that shares no memory with m, or nil if m is nil.
func messageFromWire(m *protocol.MessageCommand) *Message {
	if m == nil {
		return nil
	}
	address := User
	switch m.GetConversationType() {
	case protocol.ConversationGroup:
		address = Group
	case protocol.ConversationTopic:
		address = Topic
	}
	message := &Message{
		To:        address(m.GetReceiverId()),
		Content:   m.GetContent(),
		Extra:     bytes.Clone(m.GetExtra()),
		Type:      m.GetType(),
		ID:        m.GetUuid(),
		Ephemeral: m.GetEphemeral(),
		From:      m.GetSenderId(),
		SentAt:    time.UnixMilli(m.GetSentAt()),
		Revision:  m.GetRevision(),
		Recalled:  m.GetRecalled(),
		EditedAt:  optionalTime(m.GetEditedAt()),
	}
	if ref := m.GetReplyTo(); ref != nil {
		message.ReplyTo = &MessageRef{From: ref.GetSenderId(), ID: ref.GetUuid()}
	}
	for _, r := range m.GetReactions() {
		message.Reactions = append(message.Reactions, Reaction{Key: r.GetKey(), Users: slices.Clone(r.GetUserIds())})
	}
	return message
}

// optionalTime converts Unix ms, where 0 means none, to a time that is then zero.
func optionalTime(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

var conversationTypes = map[protocol.StreamKind]int32{
	protocol.KindUser:  protocol.ConversationDirect,
	protocol.KindGroup: protocol.ConversationGroup,
	protocol.KindTopic: protocol.ConversationTopic,
}

// encode returns the MessageCommand, or the error that the server would give.
func (m *Message) encode() ([]byte, error) {
	kind, receiver, err := protocol.ParseStream(string(m.To))
	if err != nil {
		return nil, invalid("the message's To: %v", err)
	}
	if err := protocol.CheckID("the message's ID", m.ID); err != nil {
		return nil, invalid("%v", err)
	}
	replyTo, err := refToWire("ReplyTo", m.ReplyTo)
	if err != nil {
		return nil, err
	}
	data, err := proto.Marshal(&protocol.MessageCommand{
		Uuid:             m.ID,
		Type:             m.Type,
		Content:          m.Content,
		ReceiverId:       receiver,
		ConversationType: conversationTypes[kind],
		Extra:            m.Extra,
		Ephemeral:        m.Ephemeral,
		ReplyTo:          replyTo,
	})
	if err != nil {
		return nil, invalid("the message's Content is not valid UTF-8; put other bytes in Extra")
	}
	if len(data) > protocol.MaxMessageBytes {
		return nil, invalid("the message has %d bytes; the limit is %d", len(data), protocol.MaxMessageBytes)
	}
	return data, nil
}

// refToWire checks and converts the named field, which may be nil.
func refToWire(field string, ref *MessageRef) (wire *protocol.MessageRef, err error) {
	if ref != nil {
		wire = &protocol.MessageRef{SenderId: ref.From, Uuid: ref.ID}
		if err = protocol.CheckID("the ID in "+field, ref.ID); err == nil && ref.From != "" {
			err = protocol.CheckID("the sender in "+field, ref.From)
		}
	}
	if err != nil {
		return nil, invalid("%v", err)
	}
	return wire, nil
}
