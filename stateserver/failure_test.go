package stateserver_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestFailedLoginLeavesNothing(t *testing.T) {
	failures := map[string]func() (stateserver.Reply, error){
		"an error": func() (stateserver.Reply, error) { return stateserver.Reply{}, errors.New("a fault") },
		"a refusal": func() (stateserver.Reply, error) {
			return stateserver.Reply{}, status.Error(codes.PermissionDenied, "no")
		},
		"an outage": func() (stateserver.Reply, error) {
			return stateserver.Reply{}, status.Error(codes.Unavailable, "later")
		},
		"a timeout":   func() (stateserver.Reply, error) { return stateserver.Reply{}, context.DeadlineExceeded },
		"a panic":     func() (stateserver.Reply, error) { panic("as the test asks") },
		"a big reply": func() (stateserver.Reply, error) { return stateserver.Reply{Data: make([]byte, 2<<20)}, nil },
		"a bad cursor": func() (stateserver.Reply, error) {
			return stateserver.Reply{Cursor: &protocol.Cursor{Stream: "\xff"}}, nil
		},
	}
	failAfterwards := func(next stateserver.Handler) stateserver.Handler {
		return func(ctx context.Context, r *stateserver.Request) (stateserver.Reply, error) {
			reply, err := next(ctx, r)
			if fail := failures[string(decode(t, r.Data, &protocol.LoginCommand{}).GetExtra())]; fail != nil && err == nil {
				return fail()
			}
			return reply, err
		}
	}
	s := newCluster(t).server([]stateserver.Option{stateserver.Wrap(protocol.CommandType_LOGIN, failAfterwards)}, "--max-devices", "2")
	g := s.gateway()
	phone, laptop := g.login("ann", "phone"), g.login("ann", "laptop")

	// Had it succeeded, each login would have replaced the phone: as that device, or as one too many.
	again := g.connect()
	for name := range failures {
		for _, device := range []string{"phone", "tablet"} {
			_, err := again.do(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: token("ann"), DeviceId: device, Extra: []byte(name)})
			equal(t, name+": failed, user, subscriptions", []any{err != nil, again.user, len(again.last.GetChanges())}, []any{true, "", 0})
			equal(t, name+": devices", s.devices("ann"), []string{"phone", "laptop"})
			equal(t, name+": evictions", g.renew([]*client{phone, laptop}).GetEvictions(), []*state.Eviction{})
		}
	}

	again.must(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: token("ann"), DeviceId: "phone"})
	phone.evicted(protocol.CloseReplaced)
	equal(t, "devices", s.devices("ann"), []string{"laptop", "phone"})
}

func TestScriptErrorIsInternal(t *testing.T) {
	s, g := start(t)
	ann, bob := g.login("ann", ""), g.login("bob", "")
	cursor := bob.follow("user:bob").GetCursor()
	ok(t, errOf(ann.send(direct("bob", "before"))))
	s.redis.Do("SET", "hf1:holdfast:{user:bob}:log", "not a list")

	for range 2 { // A repeat must not find a record of the attempt that failed.
		fails(t, errOf(ann.send(direct("bob", "after"))), codes.Internal, "log has the cause")
	}
	s.await("/metrics", http.StatusOK, `holdfast_stateserver_redis_errors_total{reason="script"} 2`)
	s.await("/metrics", http.StatusOK, `holdfast_stateserver_redis_errors_total{reason="unavailable"} 0`)

	fails(t, errOf(bob.do(protocol.CommandType_HISTORY, &protocol.HistoryCommand{Stream: "user:bob"})), codes.Internal, "")
	fails(t, errOf(s.Send(t.Context(), &backend.SendRequest{Message: direct("bob", "x")})), codes.Internal, "")
	fails(t, errOf(bob.open(cursor)), codes.Internal, "")
	page := g.call(&state.Call{Request: &state.Call_Fetch{Fetch: &state.FetchRequest{Cursor: cursor}}}).GetFetch()
	equal(t, "a fetch, which leads to an open", page, &state.Page{Broken: true})

	s.redis.Do("SET", "hf1:holdfast:{user:bob}:routes", "not a hash")
	s.redis.Do("SET", "hf1:holdfast:{user:bob}:sessions", "not a hash")
	equal(t, "a renewal, which is not worth repeating", g.renew([]*client{ann, bob}, "user:bob"),
		&state.RenewResponse{Heads: []*protocol.Cursor{{Stream: "user:bob"}}})
	fails(t, errOf(g.tryLogin(token("bob"))), codes.Internal, "")
}

func TestReplicaIsAnOutageAndNoScriptError(t *testing.T) {
	s, g := start(t)
	ann := g.login("ann", "")
	s.redis.Do("REPLICAOF", "127.0.0.1", "0")
	answer := receive(t, "an answer", g.begin(ann.request(command(protocol.CommandType_MESSAGE, direct("bob", "hello")))))
	equal(t, "answer", answer.GetUnavailable(), "the message store cannot be reached")
}

func TestCallDoesNotStartAfterItsDeadline(t *testing.T) {
	s, g := start(t)
	ann := g.login("ann", "")
	send := func(text string, startBy int64) *state.Answer {
		return receive(t, "an answer", g.beginBy(ann.request(command(protocol.CommandType_MESSAGE, direct("bob", text))), startBy))
	}
	past := g.clock.Load()
	testenv.Eventually(t, "the clock to move on", func() error {
		if g.clock.Load() == past {
			return errors.New("it has not")
		}
		return nil
	})
	equal(t, "a late call", send("late", past).GetUnavailable(), "the StateServer got to the call too late")
	ok(t, failure(ann.apply(send("in time", past+waitLimit.Milliseconds()))[0]))
	equal(t, "inbox", s.stored("user:bob"), []string{"in time"})
}

func TestCommandGoesNoFurtherOnceItsLinkHasEnded(t *testing.T) {
	waiting, proceed, outcomes := make(chan struct{}), make(chan struct{}), make(chan error, 2)
	slow := func(next stateserver.Handler) stateserver.Handler {
		return func(ctx context.Context, r *stateserver.Request) (stateserver.Reply, error) {
			close(waiting)
			<-proceed
			// An ephemeral message to nobody has no effect, and so can be tried until the server knows.
			var err error
			for err == nil {
				_, err = r.Send(ctx, &protocol.MessageCommand{ReceiverId: "nobody", Ephemeral: true})
			}
			outcomes <- errOf(r.Send(context.WithoutCancel(ctx), direct("bob", "from the wrapper")))
			outcomes <- errOf(next(context.WithoutCancel(ctx), r))
			return stateserver.Reply{}, nil
		}
	}
	s := newCluster(t).server([]stateserver.Option{stateserver.Wrap(protocol.CommandType_MESSAGE, slow)})
	g := s.gateway()
	g.begin(g.login("ann", "").request(command(protocol.CommandType_MESSAGE, direct("bob", "from ann"))))
	receive(t, "the wrapper", waiting)
	g.closeLink()
	close(proceed)

	for range cap(outcomes) {
		fails(t, receive(t, "an outcome", outcomes), codes.Unavailable, "given up")
	}
	equal(t, "inbox", s.stored("user:bob"), []string{})
}
