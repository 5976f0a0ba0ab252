package stateserver_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/probetoken"
	"github.com/holdfast-im/holdfast/stateserver"
)

func custom(t protocol.CommandType, data string) []byte {
	return encode(&protocol.Command{Type: t, RequestId: 7, Data: []byte(data)})
}

func TestExample(t *testing.T) {
	c := newCluster(t)
	alice := c.server(nil).gateway().login("alice", "")
	fails(t, failure(alice.run(custom(1000, "hello"))[0]), codes.Unimplemented, "1000")

	// The same session goes on against the new build.
	s, _ := c.process()
	alice.gateway = s.gateway()
	replies := alice.run(custom(1000, "hello"), custom(1000, "\xff"))
	equal(t, "reply", replies[0], &protocol.Command{Type: 1000, RequestId: 7, Data: []byte("alice: HELLO")})
	fails(t, failure(replies[1]), codes.InvalidArgument, "UTF-8")
}

func TestHandle(t *testing.T) {
	s := newCluster(t).server([]stateserver.Option{
		stateserver.Handle(1001, func(ctx context.Context, r *stateserver.Request) (stateserver.Reply, error) {
			switch string(r.Data) {
			case "panic":
				panic("as the test asks")
			case "fail":
				return stateserver.Reply{}, errors.New("a detail for the log")
			case "refuse":
				return stateserver.Reply{}, fmt.Errorf("a detail: %w", status.Error(codes.AlreadyExists, "voted \xffalready"))
			case "time out":
				return stateserver.Reply{}, context.DeadlineExceeded
			case "ramble":
				return stateserver.Reply{Data: make([]byte, 1<<20+1)}, nil
			}
			cursor, err := r.Send(ctx, message(protocol.ConversationTopic, "votes", r.UserID()))
			return stateserver.Reply{Data: []byte(r.DeviceID() + " " + r.ClientAddress()), Cursor: cursor}, err
		}),
	})
	g := s.gateway()
	fails(t, failure(g.connect().run(custom(1001, "vote"))[0]), codes.Unauthenticated, "LOGIN")

	alice := g.login("alice", "phone")
	replies := alice.run(custom(1001, "panic"), custom(1001, "fail"), custom(1001, "ramble"), custom(1001, "refuse"), custom(1001, "time out"), custom(1001, "vote"))
	failed := &protocol.Command{Type: 1001, RequestId: 7, Code: int32(codes.Internal), Msg: "the command's handler failed"}
	equal(t, "failures", replies[:4], []*protocol.Command{
		failed, failed, failed, {Type: 1001, RequestId: 7, Code: int32(codes.AlreadyExists), Msg: "voted already"},
	})
	fails(t, failure(replies[4]), codes.Unavailable, "time")
	equal(t, "success", []any{string(replies[5].GetData()), replies[5].GetCursor().GetSeq()}, []any{"phone 192.0.2.7", uint64(1)})

	if reply := alice.run(encode(&protocol.Command{Type: 1001}))[0]; reply.IsDelivery() {
		t.Errorf("the reply to a command without a request ID looks like a delivery: %v", reply)
	}
	equal(t, "votes", s.stored("topic:votes"), []string{"alice"})
}

func TestWrappersCanTellTheProbe(t *testing.T) {
	onlyProbes := func(next stateserver.Handler) stateserver.Handler {
		return func(ctx context.Context, r *stateserver.Request) (stateserver.Reply, error) {
			if !r.IsProbe() {
				return stateserver.Reply{}, status.Error(codes.PermissionDenied, "who are you?")
			}
			return next(ctx, r)
		}
	}
	s := newCluster(t).server([]stateserver.Option{
		stateserver.Wrap(protocol.CommandType_LOGIN, onlyProbes), stateserver.Wrap(protocol.CommandType_MESSAGE, onlyProbes),
	})
	s.await("/statusz", http.StatusOK, `"takes_probes":true,"wraps_probe":true`)
	g := s.gateway()
	probe := g.connect()
	probe.must(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: probetoken.New(s.keys, 0, time.Now())})
	ok(t, errOf(probe.send(message(protocol.ConversationTopic, probetoken.Topic, "hello"))))

	for _, other := range []string{token("alice"), probetoken.New(clusterkey.Random(), 0, time.Now())} {
		fails(t, errOf(g.connect().do(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: other})), codes.PermissionDenied, "who are you?")
	}
}

func TestWrap(t *testing.T) {
	appendText := func(text string) stateserver.Option {
		return stateserver.Wrap(protocol.CommandType_MESSAGE, func(next stateserver.Handler) stateserver.Handler {
			return func(ctx context.Context, r *stateserver.Request) (stateserver.Reply, error) {
				var m protocol.MessageCommand
				if err := proto.Unmarshal(r.Data, &m); err != nil {
					return stateserver.Reply{}, err
				}
				m.Content += text
				r.Data = encode(&m)
				return next(ctx, r)
			}
		})
	}
	// The built-in handler's effects must not outlast a refusal that comes after it.
	notForBob := func(next stateserver.Handler) stateserver.Handler {
		return func(ctx context.Context, r *stateserver.Request) (stateserver.Reply, error) {
			reply, err := next(ctx, r)
			if r.UserID() == "bob" || r.DeviceID() == "kiosk" && len(reply.Data) == 0 {
				return stateserver.Reply{}, status.Error(codes.PermissionDenied, "not for you")
			}
			return reply, err
		}
	}
	s := newCluster(t).server([]stateserver.Option{
		appendText(" inner"), appendText(" outer"),
		stateserver.Wrap(protocol.CommandType_LOGIN, notForBob), stateserver.Wrap(protocol.CommandType_SUBSCRIBE, notForBob),
	})
	g := s.gateway()

	alice := g.login("alice", "kiosk")
	ok(t, errOf(alice.send(direct("bob", "hello"))))
	equal(t, "inbox", s.stored("user:bob"), []string{"hello outer inner"})
	fails(t, errOf(alice.do(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: "user:alice"})), codes.PermissionDenied, "not for you")
	equal(t, "changes", len(alice.last.GetChanges()), 0)

	bob, err := g.tryLogin(token("bob"))
	fails(t, err, codes.PermissionDenied, "not for you")
	bob.closed(protocol.CloseTokenRefused)
	equal(t, "binding and presence", []any{bob.user, s.devices("bob")}, []any{"", []string{}})
}

func TestOnlyARefusalClosesALogin(t *testing.T) {
	var code atomic.Uint32
	g := newCluster(t).server([]stateserver.Option{
		stateserver.Wrap(protocol.CommandType_LOGIN, func(stateserver.Handler) stateserver.Handler {
			return func(context.Context, *stateserver.Request) (stateserver.Reply, error) {
				return stateserver.Reply{}, status.Error(codes.Code(code.Load()), "as the test asks")
			}
		}),
	}).gateway()

	closes := map[uint32]uint32{3: 4001, 5: 4001, 7: 4001, 9: 4001, 16: 4001}
	for code.Add(1) <= uint32(codes.Unauthenticated) {
		client, err := g.tryLogin(token("alice"))
		fails(t, err, codes.Code(code.Load()), "as the test asks")
		client.closed(closes[code.Load()])
	}
}

func TestBadOptions(t *testing.T) {
	c := newCluster(t)
	handler := func(context.Context, *stateserver.Request) (stateserver.Reply, error) {
		return stateserver.Reply{}, nil
	}
	for words, opts := range map[string][]stateserver.Option{
		"types start at 1000": {stateserver.Handle(999, handler)},
		"has two handlers":    {stateserver.Handle(1000, handler), stateserver.Handle(1000, handler)},
		"is nil":              {stateserver.Handle(1000, nil)},
		"has no handler":      {stateserver.Wrap(1000, func(next stateserver.Handler) stateserver.Handler { return next })},
	} {
		_, args := c.newServer()
		refusal(t, opts, args, words)
	}
}
