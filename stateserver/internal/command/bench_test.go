package command_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/command"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/messaging"
	"github.com/holdfast-im/holdfast/stateserver/internal/presence"
	"github.com/holdfast-im/holdfast/stateserver/internal/push"
	"github.com/holdfast-im/holdfast/stateserver/internal/quota"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
	"github.com/holdfast-im/holdfast/stateserver/internal/usage"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var secret = []byte("a secret for the benchmark")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRouter(b *testing.B) *command.Router {
	log := slog.New(slog.DiscardHandler)
	client := must(redisx.NewClient(redisx.Connection{URL: testenv.Redis(b).URL}))
	db := must(redisx.New(client, redisx.Config{Logger: log}))
	streams, leases := stream.New(db, stream.Limits{HistorySize: 100, HistoryBytes: 1 << 20, HistoryTTL: time.Hour}, nil), lease.New(db)
	hub := push.NewHub(leases, clusterkey.Random(), log, nil)
	b.Cleanup(func() {
		hub.Close(context.Background())
		db.Close()
		_ = client.Close()
	})
	keys := auth.Secrets(func() [][]byte { return [][]byte{secret} })
	sessions, conversations := session.New(db, leases, 16), conversation.New(db, streams, hub.Publish)
	return command.New(command.Deps{
		Conversations: conversations, Presence: presence.New(sessions, conversations, hub.Publish),
		Auth: auth.JWT{Keys: keys}, Streams: streams, Sessions: sessions, Leases: leases, Self: leases.NewSelf(""), Hub: hub,
		Messages: &messaging.Service{Streams: streams, Conversations: conversations, Hub: hub, Quota: quota.New(usage.SentBytes(db), 1<<40)},
	}, log, nil)
}

func payload(kind protocol.CommandType, data proto.Message) [][]byte {
	return [][]byte{must(proto.Marshal(&protocol.Command{Type: kind, Data: must(proto.Marshal(data))}))}
}

// BenchmarkReceive runs commands from many connections at once, through to a real Redis. The figures include encoding
// each command, and no push, as nobody follows the streams.
func BenchmarkReceive(b *testing.B) {
	content := strings.Repeat("x", 128)
	message := func(conversation int32) func(string, int) [][]byte {
		return func(user string, n int) [][]byte {
			return payload(protocol.CommandType_MESSAGE,
				&protocol.MessageCommand{Uuid: fmt.Sprint(n), ReceiverId: "to-" + user, ConversationType: conversation, Content: content})
		}
	}
	for _, kind := range []struct {
		name    string
		payload func(user string, n int) [][]byte // nil: log in again
	}{
		{"login", nil},
		{"heartbeat", func(string, int) [][]byte {
			return payload(protocol.CommandType_HEARTBEAT, &protocol.HeartbeatCommand{})
		}},
		{"topic", message(protocol.ConversationTopic)},
		{"direct", message(protocol.ConversationDirect)},
	} {
		b.Run(kind.name, func(b *testing.B) {
			r, hello := newRouter(b), &state.Hello{GatewayId: "gateway"}
			receive := func(request *state.ReceiveMessageRequest) *state.ReceiveMessageResponse {
				response, _, err := r.Receive(b.Context(), hello, request)
				must(response, err)
				var reply protocol.Command
				if err := proto.Unmarshal(response.GetResponsePayload()[0], &reply); err != nil || reply.GetCode() != 0 {
					b.Errorf("got %v, %v", &reply, err)
				}
				return response
			}
			var connections atomic.Uint64
			b.ReportAllocs()
			b.SetParallelism(50)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				id := connections.Add(1)
				user := fmt.Sprint("user", id)
				claims := jwt.MapClaims{"sub": user, "exp": time.Now().Add(time.Hour).Unix(), "publish": "*"}
				token := must(jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(secret))
				request := &state.ReceiveMessageRequest{ConnectionId: id, Payload: payload(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: token})}
				blob := receive(request).GetSession()
				for n := 0; pb.Next(); n++ {
					if kind.payload != nil {
						request.Uid, request.Session, request.Payload = user, blob, kind.payload(user, n)
					}
					receive(request)
				}
			})
		})
	}
}
