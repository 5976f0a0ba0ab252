// Package messaging sends the messages of clients, handlers and the backend API: it checks them, stores them, and then
// pushes them to gateways. It does the same for their amendments, and for their changes to conversations.
//
// Every method is safe to repeat and to call concurrently, and fails with a gRPC status error in words fit for a
// client.
package messaging

import (
	"context"
	"errors"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/archiver"
	"github.com/holdfast-im/holdfast/stateserver/internal/attempt"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/hook"
	"github.com/holdfast-im/holdfast/stateserver/internal/offline"
	"github.com/holdfast-im/holdfast/stateserver/internal/presence"
	"github.com/holdfast-im/holdfast/stateserver/internal/push"
	"github.com/holdfast-im/holdfast/stateserver/internal/quota"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// messageOverhead is what the quota charges for a message beyond its bytes: about what Redis needs for a small one to a
// user who has no inbox yet.
const messageOverhead = 720

// Service sends messages. Its last four parts are nil when they are not in use.
type Service struct {
	Streams       *stream.Store
	Groups        *group.Store
	Conversations *conversation.Store
	Presence      *presence.Service
	Hub           *push.Hub
	AmendWindow   time.Duration // for how long an author may edit or recall; 0: always

	Quota      *quota.Meter
	BeforeSend *hook.BeforeSend
	Offline    *offline.Notifier
	Archiver   *archiver.Archiver
}

// Client is a sender whose rights, quota and messages are checked.
type Client struct {
	User    string
	Device  string
	Address string
	auth.Rights
}

var errNoRightToSend = status.Error(codes.PermissionDenied, "no right to write to the user")

// Sent is where a message was stored. An ephemeral one has no cursors.
type Sent struct {
	// The two differ only for a direct message, which is in both inboxes.
	Receiver, Sender *protocol.Cursor
}

// Validate returns the stream of a message's receiver, or why the message is malformed. The size is that of the message
// as its sender wrote it.
func Validate(m *protocol.MessageCommand) (string, error) {
	var kind protocol.StreamKind
	switch m.GetConversationType() {
	case 0, protocol.ConversationDirect:
		kind = protocol.KindUser
	case protocol.ConversationGroup:
		kind = protocol.KindGroup
	case protocol.ConversationTopic:
		kind = protocol.KindTopic
	default:
		return "", status.Errorf(codes.InvalidArgument,
			"conversation_type %d is not 1 (direct), 2 (group) or 3 (topic)", m.GetConversationType())
	}

	err := protocol.CheckID("receiver_id", m.GetReceiverId())
	if err == nil && (m.GetUuid() != "" || !m.GetEphemeral()) {
		err = protocol.CheckID("uuid", m.GetUuid())
	}
	if err == nil && m.GetSenderId() != "" {
		err = protocol.CheckID("sender_id", m.GetSenderId())
	}
	if parent := m.GetReplyTo(); err == nil && parent != nil {
		if err = protocol.CheckID("reply_to.uuid", parent.GetUuid()); err == nil && parent.GetSenderId() != "" {
			err = protocol.CheckID("reply_to.sender_id", parent.GetSenderId())
		}
	}
	if err != nil {
		return "", status.Error(codes.InvalidArgument, err.Error())
	}
	return kind.Stream(m.GetReceiverId()), checkSize(m)
}

func checkSize(m *protocol.MessageCommand) error {
	if size := m.SizeVT(); size > protocol.MaxMessageBytes {
		return status.Errorf(codes.InvalidArgument, "the message is too large: it has %d bytes, and the limit is %d", size, protocol.MaxMessageBytes)
	}
	return nil
}

// clearAmendments empties the fields that only an amendment sets.
func clearAmendments(m *protocol.MessageCommand) {
	m.Revision, m.Recalled, m.EditedAt, m.Reactions = 0, false, 0, nil
}

// outgoing is a message on its way to the store.
type outgoing struct {
	*protocol.MessageCommand
	stream string
	sender string // as in stream.Message
}

// Send sends a message of the application's, which needs no rights and may have no sender. It takes ownership of m.
func (s *Service) Send(ctx context.Context, m *protocol.MessageCommand) (Sent, error) {
	clearAmendments(m)
	name, err := Validate(m)
	if err != nil {
		return Sent{}, err
	}
	m.SentAt = s.Streams.Now().UnixMilli()
	out := outgoing{m, name, ""}
	if isDirect(m) { // The application needs no membership, but a block is the receiver's wish.
		out.sender = m.GetSenderId()
	}
	if m.GetEphemeral() {
		return Sent{}, s.broadcast(ctx, out)
	}
	sent, _, err := s.store(ctx, out, stream.Normal)
	return sent, err
}

// SendFrom sends a client's message. It takes ownership of m.
func (s *Service) SendFrom(ctx context.Context, from Client, m *protocol.MessageCommand) (Sent, error) {
	m.SenderId, m.SentAt = "", 0
	clearAmendments(m)
	name, err := Validate(m)
	if err != nil {
		return Sent{}, err
	}
	m.SenderId, m.SentAt = from.User, s.Streams.Now().UnixMilli()
	out := outgoing{m, name, from.User}

	refusal := s.admit(ctx, from, out)
	switch {
	case refusal != nil && (m.GetEphemeral() || status.Code(refusal) == codes.Unavailable):
		return Sent{}, refusal
	case m.GetEphemeral():
		return Sent{}, s.broadcast(ctx, out)
	case refusal != nil:
		// The message is refused only if it is new. If an earlier attempt stored it, the sender must be told so.
		sent, _, err := s.store(ctx, out, stream.OnlyRepeat)
		if errors.Is(err, stream.ErrNoRepeat) {
			return Sent{}, refusal
		}
		return sent, err
	}

	sent, bytes, err := s.store(ctx, out, stream.Normal)
	if bytes > 0 && s.Quota != nil && !from.Probe {
		s.Quota.Add(ctx, from.User, int64(bytes)+messageOverhead)
	}
	return sent, err
}

// admit applies the checks that come before the store. The append itself checks membership and blocks.
func (s *Service) admit(ctx context.Context, from Client, out outgoing) error {
	m := out.MessageCommand
	if m.GetConversationType() == protocol.ConversationTopic && !from.Publish.Match(m.GetReceiverId()) {
		return status.Error(codes.PermissionDenied, "no right to publish to the topic")
	} else if isDirect(m) && !from.MaySendTo(m.GetReceiverId()) {
		return errNoRightToSend
	}
	if from.Probe {
		return nil
	}
	if s.Quota != nil && !m.GetEphemeral() {
		if err := s.Quota.Check(ctx, from.User, int64(m.SizeVT())+messageOverhead); err != nil {
			return err
		}
	}
	if s.BeforeSend == nil {
		return nil
	}
	if m.GetConversationType() == protocol.ConversationGroup {
		// Check membership first, or any user could make the application review a message to any group.
		if _, err := s.Streams.Audience(ctx, out.stream, out.sender); err != nil {
			return err
		}
	}
	if err := s.BeforeSend.Review(ctx, m, from.Device, from.Address); err != nil {
		return err
	}
	if m.SizeVT() > protocol.MaxMessageBytes+stampBytes {
		return status.Errorf(codes.InvalidArgument,
			"the message is too large as the application rewrote it: the limit is %d bytes", protocol.MaxMessageBytes)
	}
	return nil
}

func isDirect(m *protocol.MessageCommand) bool {
	return m.GetConversationType() <= protocol.ConversationDirect
}

// stampBytes is the most that sender_id and sent_at add to a message.
const stampBytes = protocol.MaxIDBytes + 16

// store appends a message and does what follows from that, and returns the bytes that were new. A repeat goes through
// every step again, and so completes an attempt that was cut short.
func (s *Service) store(ctx context.Context, m outgoing, mode stream.Mode) (sent Sent, bytes int, err error) {
	if err := attempt.Check(ctx); err != nil {
		return Sent{}, 0, err
	}
	data, err := encode(m.MessageCommand)
	if err != nil {
		return Sent{}, 0, err
	}
	message := stream.Message{
		Stream: m.stream,
		Digest: stream.NewDigest(m.GetSenderId(), m.stream, m.GetUuid()),
		Data:   data,
		Time:   time.UnixMilli(m.GetSentAt()),
		Sender: m.sender,
		Mode:   mode,
	}
	first, err := s.appendFirst(ctx, m, message)
	if err != nil {
		return Sent{}, 0, err
	}
	s.Conversations.Publish(ctx, first.Update)
	if !first.Repeat {
		bytes = len(data)
	}
	if first.CheckSnapshot {
		s.Streams.CheckSnapshot(ctx, m.stream)
	}

	direct := isDirect(m.MessageCommand)
	toSelf := direct && m.GetSenderId() == m.GetReceiverId()
	if s.Offline != nil && first.Entry != nil && m.GetConversationType() != protocol.ConversationTopic && !toSelf {
		if err := s.Offline.Note(ctx, first.Entry); err != nil {
			return Sent{}, bytes, err
		}
	}
	if !direct || toSelf || m.GetSenderId() == "" {
		s.Conversations.NoteSent(first)
		return Sent{Receiver: first.Cursor, Sender: first.Cursor}, bytes, nil
	}

	// The sender's copy is stored last, so that it never shows a message that the receiver lacks. It has the bytes that
	// the receiver got.
	if first.Entry != nil {
		message.Data = first.Entry.Data
	}
	second, err := s.storeSendersCopy(ctx, m.GetSenderId(), message)
	if err != nil {
		return Sent{}, bytes, err
	}
	return Sent{Receiver: first.Cursor, Sender: second}, bytes, nil
}

// storeSendersCopy appends a direct message to its sender's inbox, even if Redis is full, so that no message is left with only one copy.
func (s *Service) storeSendersCopy(ctx context.Context, sender string, message stream.Message) (*protocol.Cursor, error) {
	message.Stream, message.Mode, message.Sender = protocol.KindUser.Stream(sender), stream.Force, ""
	appended, err := s.Streams.Append(ctx, message)
	if err != nil {
		return nil, err
	}
	s.Conversations.Publish(ctx, appended.Update)
	s.Conversations.NoteSent(appended)
	return appended.Cursor, nil
}

// appendFirst appends a message to its receiver's stream, unless it is new and its sender's inbox can take no more.
func (s *Service) appendFirst(ctx context.Context, m outgoing, message stream.Message) (stream.Appended, error) {
	if s.Archiver == nil || !isDirect(m.MessageCommand) {
		return s.Streams.Append(ctx, message)
	}
	full := s.Streams.CheckBacklog(ctx, protocol.KindUser.Stream(m.GetSenderId()))
	if full == nil {
		return s.Streams.Append(ctx, message)
	}
	message.Mode = stream.OnlyRepeat
	first, err := s.Streams.Append(ctx, message)
	if errors.Is(err, stream.ErrNoRepeat) {
		err = full
	}
	return first, err
}

func (s *Service) broadcast(ctx context.Context, m outgoing) error {
	data, err := encode(m.MessageCommand)
	if err != nil {
		return err
	}
	payload, err := (&protocol.Command{Type: protocol.CommandType_MESSAGE, Data: data}).MarshalVT()
	if err != nil {
		return err
	}
	audience, err := s.Streams.Audience(ctx, m.stream, m.sender)
	if err != nil {
		return err
	}
	if err := attempt.Check(ctx); err != nil {
		return err
	}
	s.Hub.Push(audience.Gateways, &state.Push{
		Stream:    m.stream,
		Epoch:     audience.Epoch,
		Entry:     &state.Entry{Seq: audience.Seq, Payload: payload},
		Ephemeral: true,
	})
	return nil
}

// encode returns a valid message as it is stored. Validate has checked its IDs.
func encode(m *protocol.MessageCommand) ([]byte, error) {
	if !utf8.ValidString(m.GetContent()) {
		return nil, status.Error(codes.InvalidArgument, "the message has text that is not valid UTF-8")
	}
	return m.MarshalVT()
}
