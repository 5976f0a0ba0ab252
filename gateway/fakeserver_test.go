package gateway

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
	"github.com/holdfast-im/holdfast/internal/envelope"
	"github.com/holdfast-im/holdfast/internal/mesh"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// fakeServer is a StateServer that tests can delay, freeze and make lose pushes. A command's data is plain text:
// LOGIN's is the user, SUBSCRIBE's the stream, and any other is echoed. It never pushes by itself.
type fakeServer struct {
	state.UnimplementedStateServerServer
	t      *testing.T
	addr   string
	server *grpc.Server
	origin time.Time // of its clock

	mu      sync.Mutex
	streams map[string][]*state.Entry
	calls   []*state.Call
	held    map[string]chan struct{} // commands with this data wait
	frozen  bool
	leaving bool
	// These are what it tells a gateway. Without a confidence it stands for a StateServer that has no lease mode.
	confidence     state.Confidence
	wrapsHeartbeat bool
	id             string // of its latest link
	// commandStartBy is the deadline that came with the latest commands.
	commandStartBy int64
	// adjust may change an answer. It runs under mu.
	adjust func(*state.Call, *state.Answer)
}

func newFakeServer(t *testing.T) *fakeServer {
	t.Helper()
	s := &fakeServer{t: t, origin: time.Now(), addr: testenv.FreeAddr(t), streams: map[string][]*state.Entry{}, held: map[string]chan struct{}{}}
	s.start()
	t.Cleanup(func() { s.server.Stop() })
	return s
}

func (s *fakeServer) start() {
	listener, err := new(net.ListenConfig).Listen(s.t.Context(), "tcp", s.addr)
	check(s.t, err)
	server := mesh.NewServer(testKeys)
	state.RegisterStateServerServer(server, s)
	s.server = server
	go func() { _ = server.Serve(listener) }()
}

func (s *fakeServer) clock() int64 { return 1 + time.Since(s.origin).Milliseconds() }

func (s *fakeServer) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// hold delays requests that have a command with the given data.
func (s *fakeServer) hold(data string) (release func()) {
	gate := make(chan struct{})
	s.locked(func() { s.held[data] = gate })
	return func() { close(gate) }
}

// add stores n entries of the given size, and returns their pushes.
func (s *fakeServer) add(stream string, n, size int, marks ...string) (pushes []*state.Push) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for range n {
		cursor := cursorAt(stream, uint64(len(s.streams[stream])+1))
		entry := &state.Entry{
			Seq: cursor.GetSeq(), Tag: cursor.GetTag(), PreviousTag: cursor.GetTag() - 1, Marks: marks,
			Payload: envelope.Marshal(&protocol.Command{Type: protocol.CommandType_MESSAGE, Cursor: cursor, Data: make([]byte, size)}),
		}
		s.streams[stream] = append(s.streams[stream], entry)
		pushes = append(pushes, &state.Push{Stream: stream, Epoch: "e", Entry: entry})
	}
	return pushes
}

func cursorAt(stream string, seq uint64) *protocol.Cursor {
	return &protocol.Cursor{Stream: stream, Epoch: "e", Seq: seq, Tag: uint32(seq)}
}

// count returns how many calls so far have text in them.
func (s *fakeServer) count(text string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, call := range s.calls {
		if strings.Contains(call.String(), text) {
			n++
		}
	}
	return n
}

func (s *fakeServer) awaitCall(text string) {
	s.t.Helper()
	testenv.Eventually(s.t, "a call with "+text, func() error {
		if s.count(text) == 0 {
			return fmt.Errorf("none among %d", s.count(""))
		}
		return nil
	})
}

func (s *fakeServer) Exchange(stream state.StateServer_ExchangeServer) error {
	var sending sync.Mutex
	send := func(batch *state.AnswerBatch) {
		frozen := false
		s.locked(func() {
			frozen, batch.Leaving, batch.Clock, batch.Confidence = s.frozen, s.leaving, s.clock(), s.confidence
		})
		if sending.Lock(); !frozen {
			_ = stream.Send(batch)
		}
		sending.Unlock()
	}
	first := &state.AnswerBatch{ServerId: s.addr + rand.Text()}
	s.locked(func() { s.id, first.WrapsHeartbeat = first.GetServerId(), s.wrapsHeartbeat })
	send(first)

	var pulse, calls sync.WaitGroup
	ctx, cancel := context.WithCancel(stream.Context())
	pulse.Go(func() {
		for ; ctx.Err() == nil; clock.Sleep(ctx, 50*time.Millisecond, nil) {
			send(&state.AnswerBatch{})
		}
	})
	for batch, err := stream.Recv(); err == nil; batch, err = stream.Recv() {
		for _, call := range batch.GetCalls() {
			s.locked(func() {
				if s.calls = append(s.calls, call); call.GetReceive() != nil {
					s.commandStartBy = batch.GetStartBy()
				}
			})
			calls.Go(func() { send(&state.AnswerBatch{Answers: []*state.Answer{s.answer(ctx, call)}}) })
		}
	}
	calls.Wait()
	cancel()
	pulse.Wait()
	return nil
}

func (s *fakeServer) answer(ctx context.Context, call *state.Call) *state.Answer {
	answer := &state.Answer{Id: call.GetId()}
	if receive := call.GetReceive(); receive != nil {
		answer.Response = &state.Answer_Receive{Receive: s.receive(ctx, receive)}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch request := call.GetRequest().(type) {
	case *state.Call_Open:
		cursor := cursorAt(request.Open.GetCursor().GetStream(), request.Open.GetCursor().GetSeq())
		page := s.page(cursor, request.Open.GetLatestOnly(), request.Open.GetMaxBytes())
		answer.Response = &state.Answer_Open{Open: &state.OpenResponse{
			Begin:  envelope.Marshal(&protocol.Command{Type: protocol.CommandType_BEGIN, Cursor: cursor}),
			Cursor: cursor, Resumed: request.Open.GetCursor().GetEpoch() == "e", Page: page, CheckedSeq: page.GetHeadSeq(),
		}}
	case *state.Call_Fetch:
		answer.Response = &state.Answer_Fetch{Fetch: s.page(request.Fetch.GetCursor(), request.Fetch.GetLatestOnly(), request.Fetch.GetMaxBytes())}
	case *state.Call_Renew:
		response := &state.RenewResponse{}
		for _, stream := range request.Renew.GetStreams() {
			response.Heads = append(response.Heads, cursorAt(stream, uint64(len(s.streams[stream]))))
		}
		answer.Response = &state.Answer_Renew{Renew: response}
	case *state.Call_Release:
		answer.Response = &state.Answer_Release{Release: &state.ReleaseResponse{}}
	case *state.Call_Lease:
		answer.Response = &state.Answer_Lease{Lease: &state.LeaseResponse{PreviousSerial: request.Lease.GetSerial() - 1, ServerIds: []string{s.id}}}
	}
	if s.adjust != nil {
		s.adjust(call, answer)
	}
	return answer
}

// receive answers at most three commands, so that the gateway must send the rest again.
func (s *fakeServer) receive(ctx context.Context, request *state.ReceiveMessageRequest) *state.ReceiveMessageResponse {
	response := &state.ReceiveMessageResponse{}
	for i, payload := range request.GetPayload()[:min(3, len(request.GetPayload()))] {
		var command protocol.Command
		_ = proto.Unmarshal(payload, &command)
		data, reply := string(command.GetData()), &protocol.Command{Type: command.GetType()}
		var gate chan struct{}
		if s.locked(func() { gate = s.held[data] }); gate != nil {
			clock.Sleep(ctx, time.Hour, gate)
		}
		if kind := command.GetType(); kind == protocol.CommandType_LOGIN {
			response.BoundUserId, response.Session = data, []byte("the session of "+data)
		} else if slices.Contains([]protocol.CommandType{protocol.CommandType_SUBSCRIBE, protocol.CommandType_UNSUBSCRIBE}, kind) {
			response.Changes = append(response.Changes, &state.SubscriptionChange{
				Reply: uint32(i), Cursor: &protocol.Cursor{Stream: data}, LatestOnly: data == "latest", Stop: kind == protocol.CommandType_UNSUBSCRIBE,
			})
		} else {
			reply.Data = command.GetData()
		}
		response.ResponsePayload = append(response.ResponsePayload, envelope.Marshal(reply))
	}
	return response
}

func (s *fakeServer) page(after *protocol.Cursor, latestOnly bool, maxBytes uint32) *state.Page {
	all := s.streams[after.GetStream()]
	page, rest := &state.Page{HeadSeq: uint64(len(all))}, all[after.GetSeq():]
	if latestOnly && len(rest) > 0 {
		rest = rest[len(rest)-1:]
	}
	for size := 0; len(rest) > 0 && size < int(maxBytes); rest = rest[1:] {
		size += len(rest[0].GetPayload())
		page.Entries = append(page.Entries, rest[0])
	}
	return page
}
