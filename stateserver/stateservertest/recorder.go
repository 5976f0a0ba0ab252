package stateservertest

import (
	"context"
	"sync"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver"
	"github.com/holdfast-im/holdfast/stateserver/internal/messaging"
	"github.com/holdfast-im/holdfast/stateserver/internal/testbridge"
)

// Recorder makes up the requests of one client, and records the messages that handlers send through them. The zero
// value is a client that has not logged in. A request sees later changes to the fields, so the next handler that a test
// gives to a wrapper of LOGIN can set UserID.
//
// Like a real server, it refuses a malformed message and takes a repeated uuid only once. It knows nothing of groups
// and blocks; a [Server] does.
type Recorder struct {
	// These are what the methods of a request return.
	UserID, DeviceID, ClientAddress string
	IsProbe                         bool

	// SendError, if it is not nil, is what Request.Send fails with.
	SendError error

	mu      sync.Mutex
	sent    []*protocol.MessageCommand
	seqs    map[messageKey]uint64
	streams map[string]uint64 // the latest seq of each
}

// messageKey is what makes two messages the same one.
type messageKey struct{ sender, stream, uuid string }

// NewRequest returns a request with the given data, to pass to a handler.
func (r *Recorder) NewRequest(data []byte) *stateserver.Request {
	return testbridge.NewRequest(recordedCommand{r}, data).(*stateserver.Request)
}

// Sent returns copies of the messages that have been sent, in order and without repeats.
func (r *Recorder) Sent() []*protocol.MessageCommand {
	r.mu.Lock()
	defer r.mu.Unlock()
	var sent []*protocol.MessageCommand
	for _, m := range r.sent {
		sent = append(sent, proto.CloneOf(m))
	}
	return sent
}

// record returns a valid message's cursor, or nil for an ephemeral one.
func (r *Recorder) record(stream string, m *protocol.MessageCommand) *protocol.Cursor {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.GetEphemeral() {
		r.sent = append(r.sent, m)
		return nil
	}
	if r.seqs == nil {
		r.seqs, r.streams = map[messageKey]uint64{}, map[string]uint64{}
	}
	key := messageKey{m.GetSenderId(), stream, m.GetUuid()}
	if r.seqs[key] == 0 {
		r.streams[stream]++
		r.seqs[key], r.sent = r.streams[stream], append(r.sent, m)
	}
	return &protocol.Cursor{Stream: stream, Epoch: "test", Seq: r.seqs[key]}
}

// recordedCommand implements [testbridge.Command], whose methods a Recorder should not export.
type recordedCommand struct{ recorder *Recorder }

func (c recordedCommand) User() string          { return c.recorder.UserID }
func (c recordedCommand) Device() string        { return c.recorder.DeviceID }
func (c recordedCommand) ClientAddress() string { return c.recorder.ClientAddress }
func (c recordedCommand) IsProbe() bool         { return c.recorder.IsProbe }

func (c recordedCommand) Send(_ context.Context, m *protocol.MessageCommand) (*protocol.Cursor, error) {
	if m == nil {
		return nil, status.Error(codes.InvalidArgument, "the message is missing")
	}
	m = proto.CloneOf(m)
	m.Revision, m.Recalled, m.EditedAt, m.Reactions = 0, false, 0, nil // Only an amendment sets these.
	stream, err := messaging.Validate(m)
	switch {
	case err != nil:
		return nil, err
	case !utf8.ValidString(m.GetContent()):
		return nil, status.Error(codes.InvalidArgument, "the message has text that is not valid UTF-8")
	case c.recorder.SendError != nil:
		return nil, c.recorder.SendError
	}
	return c.recorder.record(stream, m), nil
}
