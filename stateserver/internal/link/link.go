// Package link serves the streams over which gateways call a StateServer.
//
// Each call runs in its own goroutine, so none waits for another, and one goroutine for each link sends whatever
// answers and pushes are ready as a batch. Every call that is received is answered, unless the link breaks.
package link

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/mesh"
	"github.com/holdfast-im/holdfast/stateserver/internal/attempt"
	"github.com/holdfast-im/holdfast/stateserver/internal/batching"
	"github.com/holdfast-im/holdfast/stateserver/internal/budget"
	"github.com/holdfast-im/holdfast/stateserver/internal/command"
	"github.com/holdfast-im/holdfast/stateserver/internal/push"
)

const (
	// maxCallBytes bounds the calls of a link that are running or whose answers are waiting. Beyond it, the link is not
	// read.
	maxCallBytes = 32 << 20
	// callOverhead is what a call counts for beyond its bytes.
	callOverhead = 1 << 10
)

// Server implements the StateServer service.
type Server struct {
	state.UnimplementedStateServerServer

	router  *command.Router
	reads   *budget.Budget
	leaving <-chan struct{}
	work    context.Context //nolint:containedctx // the life of the calls
}

// NewServer returns a Server that asks gateways to move on once leaving is closed. Calls run in the context work rather
// than their link's: one that has written to the store should still push what it wrote.
func NewServer(work context.Context, r *command.Router, reads *budget.Budget, leaving <-chan struct{}) *Server {
	return &Server{router: r, reads: reads, leaving: leaving, work: work}
}

type link struct {
	*Server
	stream   state.StateServer_ExchangeServer
	hello    *state.Hello
	clock    *attempt.Clock
	account  *budget.Account
	capacity *semaphore.Weighted // maxCallBytes, of which a call holds its cost until its answer is sent
	answers  chan answer         // closed after the last
	pushes   *push.Link          // nil if the gateway takes none here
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
		Server:   s,
		stream:   stream,
		hello:    hello,
		clock:    attempt.StartClock(stream.Context()),
		account:  s.reads.Account(stream.Context().Done()),
		capacity: semaphore.NewWeighted(maxCallBytes),
		answers:  make(chan answer, 1024),
	}
	if hello.GetTakesPushes() {
		l.pushes = s.router.Hub.Attach(hello.GetGatewayId())
	}
	readErr := make(chan error, 1)
	go func() { readErr <- l.read(first) }() // It ends soon after the stream does.
	var waiting outbox
	if err = l.write(&waiting); err != nil {
		go l.discard(&waiting)
	} else {
		err = <-readErr
	}
	l.pushes.Detach(err != nil)
	return err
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
	var calls workerPool
	defer close(l.answers)
	defer calls.wait()

	ctx := attempt.With(l.work, l.clock)
	for {
		startBy := batch.GetStartBy()
		l.clock.NoteBatch(startBy)
		for _, call := range batch.GetCalls() {
			cost := int64(call.SizeVT() + callOverhead)
			if err := l.capacity.Acquire(l.stream.Context(), cost); err != nil {
				return err
			}
			calls.run(func() {
				ctx, reads := l.account.Begin(ctx)
				l.answers <- newAnswer(l.answer(ctx, call, startBy), cost, reads)
			})
		}
		var err error
		if batch, err = l.stream.Recv(); errors.Is(err, io.EOF) {
			l.clock.NoteBatch(0)
			return nil
		} else if err != nil {
			return err
		}
	}
}

// write sends batches until every call is answered, or the link ends.
func (l *link) write(waiting *outbox) error {
	// Send a batch twice in each interval, even an empty one, so that a late tick is still in time.
	pulse := time.NewTicker(state.PulseInterval / 2)
	defer pulse.Stop()

	leaving := l.leaving
	for batch := (&state.AnswerBatch{ServerId: l.router.Self.ID, WrapsHeartbeat: l.router.WrapsHeartbeat()}); ; batch = (&state.AnswerBatch{}) {
		select {
		case <-leaving:
			batch.Leaving, leaving = true, nil
		default:
		}
		if err := l.send(batch, waiting.take(l.hello.GetTakesTails())); err != nil {
			return err
		}

		if waiting.empty() {
			select {
			case a, open := <-l.answers:
				if !open {
					return l.send(&state.AnswerBatch{}, nil) // with the last pushes
				}
				waiting.add(a)
			case <-l.pushes.Ready():
			case <-pulse.C:
			case <-leaving:
			}
			batching.Settle(l.answers) // Let the calls whose Redis replies came together finish together.
		}
		for range len(l.answers) {
			waiting.add(<-l.answers)
		}
	}
}

func (l *link) send(batch *state.AnswerBatch, answers []answer) error {
	defer l.release(answers...)
	if l.clock.Ended() {
		return status.Error(codes.Unavailable, "the StateServer has been frozen for too long")
	}
	if l.pushes == nil {
		l.router.Self.Doubt() // Such an old gateway would not tell us of an old StateServer that it is linked to.
	}
	batch.Clock, batch.Confidence = l.clock.Now(), l.router.Self.Confidence()
	batch.Answers = make([]*state.Answer, len(answers))
	for i, a := range answers {
		batch.Answers[i] = a.Answer
	}
	if pushes := l.pushes.Take(); pushes != nil {
		buf := mesh.Buffers.Get(pushes.SizeVT())
		defer mesh.Buffers.Put(buf)                // Send has copied it by then.
		_, _ = pushes.MarshalToSizedBufferVT(*buf) // It cannot fail.
		batch.Pushes = *buf
	}
	return l.stream.Send(batch)
}

func (l *link) release(answers ...answer) {
	var cost int64
	for _, a := range answers {
		cost += a.cost
		a.reads.Release()
	}
	l.capacity.Release(cost)
}

// discard releases the answers of a link that has ended, those still to come included.
func (l *link) discard(waiting *outbox) {
	l.release(slices.Concat(waiting.small, waiting.large)...)
	for a := range l.answers {
		l.release(a)
	}
}

func (l *link) answer(ctx context.Context, call *state.Call, startBy int64) *state.Answer {
	gateway := l.hello.GetGatewayId()
	answer := &state.Answer{Id: call.GetId()}
	if startBy != 0 && l.clock.Now() > startBy || l.clock.GivenUp() {
		answer.Response = &state.Answer_Unavailable{Unavailable: "the StateServer got to the call too late"}
		return answer
	}
	var err error
	switch request := call.GetRequest().(type) {
	case *state.Call_Receive:
		response := &state.Answer_Receive{}
		response.Receive, answer.Tail, err = l.router.Receive(ctx, l.hello, request.Receive)
		answer.Response = response
	case *state.Call_Open:
		response := &state.Answer_Open{}
		response.Open, answer.Tail, err = l.router.Open(ctx, gateway, request.Open)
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
