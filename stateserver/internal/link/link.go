// Package link serves the streams over which gateways call a StateServer.
//
// Each call runs in its own goroutine, so none waits for another, and one
// goroutine for each link sends whatever answers are ready as a batch. Every
// call that is received is answered, unless the link breaks.
package link

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"runtime"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/router"
)

const (
	// maxCalls bounds the calls of a link that are running or whose answers are
	// waiting. Beyond it, the link is not read.
	maxCalls = 1 << 15
	// A batch ends with the answer that takes it past this. No answer is so
	// large that the two reach state.MaxBatchBytes.
	enoughBatchBytes = 1 << 20
)

// Server implements the StateServer service.
type Server struct {
	state.UnimplementedStateServerServer

	router  *router.Router
	id      string
	leaving <-chan struct{}
	work    context.Context //nolint:containedctx // the life of the calls
}

// NewServer returns a Server that asks gateways to move on once leaving is
// closed. Calls run in the context work rather than their link's: one that has
// written to the store should still push what it wrote.
func NewServer(work context.Context, r *router.Router, leaving <-chan struct{}) *Server {
	return &Server{router: r, id: rand.Text(), leaving: leaving, work: work}
}

type link struct {
	*Server
	stream  state.StateServer_ExchangeServer
	hello   *state.Hello
	slots   chan struct{}      // one for each call, until its answer is in a batch
	answers chan *state.Answer // closed after the last
}

// Exchange implements [state.StateServerServer].
func (s *Server) Exchange(stream state.StateServer_ExchangeServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	hello := first.GetHello()
	if err := protocol.CheckID("Hello's gateway_id", hello.GetGatewayId()); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if hello.PushAddress, err = pushAddress(stream.Context(), hello.GetPushAddress()); err != nil {
		return err
	}

	l := &link{
		Server:  s,
		stream:  stream,
		hello:   hello,
		slots:   make(chan struct{}, maxCalls),
		answers: make(chan *state.Answer, maxCalls),
	}
	readErr := make(chan error, 1)
	go func() { readErr <- l.read(first) }() // ends soon after the stream
	if err := l.write(); err != nil {
		return err
	}
	return <-readErr
}

// pushAddress fills in a missing host with the one that the link comes from.
func pushAddress(ctx context.Context, address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", status.Error(codes.InvalidArgument, "Hello's push_address is not host:port")
	}
	if ip, err := netip.ParseAddr(host); host == "" || (err == nil && ip.IsUnspecified()) {
		if p, ok := peer.FromContext(ctx); ok {
			host, _, _ = net.SplitHostPort(p.Addr.String())
		}
	}
	return net.JoinHostPort(host, port), nil
}

func (l *link) read(batch *state.CallBatch) error {
	var calls crew
	defer close(l.answers)
	defer calls.wait()

	gone := l.stream.Context().Done()
	for {
		for _, call := range batch.GetCalls() {
			select {
			case l.slots <- struct{}{}:
				calls.run(func() { l.answers <- l.answer(call, gone) })
			case <-gone:
				return nil
			}
		}
		var err error
		if batch, err = l.stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (l *link) write() error {
	// Twice in an interval, so that a late tick is still in time.
	pulse := time.NewTicker(state.PulseInterval / 2)
	defer pulse.Stop()

	leaving := l.leaving
	batch := &state.AnswerBatch{ServerId: l.id}
	for {
		select {
		case <-leaving:
			batch.Leaving, leaving = true, nil
		default:
		}
		if err := l.stream.Send(batch); err != nil {
			return err
		}

		batch = &state.AnswerBatch{}
		select {
		case answer, open := <-l.answers:
			if !open {
				return nil
			}
			runtime.Gosched() // The calls that shared its pipeline are about to finish.
			batch.Answers = l.gather(answer)
		case <-pulse.C:
		case <-leaving:
		}
	}
}

// gather returns an answer and those that are ready behind it.
func (l *link) gather(answer *state.Answer) (answers []*state.Answer) {
	for size := 0; answer != nil; {
		<-l.slots
		answers, size = append(answers, answer), size+proto.Size(answer)
		if size > enoughBatchBytes {
			break
		}
		select {
		case answer = <-l.answers:
		default:
			answer = nil
		}
	}
	return answers
}

func (l *link) answer(call *state.Call, gone <-chan struct{}) *state.Answer {
	ctx, gateway := l.work, l.hello.GetGatewayId()
	answer := &state.Answer{Id: call.GetId()}
	var err error
	switch request := call.GetRequest().(type) {
	case *state.Call_Receive:
		response := &state.Answer_Receive{}
		response.Receive, err = l.router.Receive(ctx, l.hello, request.Receive, gone)
		answer.Response = response
	case *state.Call_Open:
		response := &state.Answer_Open{}
		response.Open, err = l.router.Open(ctx, gateway, request.Open)
		answer.Response = response
	case *state.Call_Fetch:
		response := &state.Answer_Fetch{}
		response.Fetch, err = l.router.Fetch(ctx, gateway, request.Fetch)
		answer.Response = response
	case *state.Call_Renew:
		response := &state.Answer_Renew{}
		response.Renew, err = l.router.Renew(ctx, gateway, request.Renew)
		answer.Response = response
	case *state.Call_Release:
		response := &state.Answer_Release{}
		response.Release, err = l.router.Release(ctx, gateway, request.Release)
		answer.Response = response
	case *state.Call_Lease:
		response := &state.Answer_Lease{}
		response.Lease, err = l.router.Lease(ctx, l.hello, request.Lease)
		answer.Response = response
	default:
		err = errors.New("the StateServer is too old for this call")
	}
	if err != nil {
		answer.Response = &state.Answer_Unavailable{Unavailable: status.Convert(err).Message()}
	}
	return answer
}
