package stateservertest_test

import (
	"context"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver"
	"github.com/holdfast-im/holdfast/stateserver/stateservertest"
)

func TestARequestFollowsItsRecorder(t *testing.T) {
	recorder := &stateservertest.Recorder{DeviceID: "phone", ClientAddress: "192.0.2.7", IsProbe: true}
	r := recorder.NewRequest([]byte("data"))
	equal(t, "the user before a login", r.UserID(), "")
	recorder.UserID = "ann"
	equal(t, "the request", []any{r.UserID(), r.DeviceID(), r.ClientAddress(), r.IsProbe(), string(r.Data)},
		[]any{"ann", "phone", "192.0.2.7", true, "data"})

	recorder.SendError = status.Error(codes.Unavailable, "Redis is down")
	_, err := r.Send(t.Context(), direct("bob", "hello"))
	fails(t, err, codes.Unavailable, "Redis is down")
	equal(t, "messages sent", len(recorder.Sent()), 0)
}

func TestARecorderSendsAsAServerDoes(t *testing.T) {
	t.Parallel()
	sendAll := func(ctx context.Context, r *stateserver.Request) (outcomes []any) {
		for _, m := range []*protocol.MessageCommand{
			direct("bob", "1"), direct("bob", "2"), direct("bob", "1"), direct("cat", "1"),
			{Uuid: "1", SenderId: "ann", ReceiverId: "bob"}, {ReceiverId: "bob", Ephemeral: true},
			nil, {ReceiverId: "bob"}, {Uuid: "3", ReceiverId: "bob", Content: "\xff"}, {Uuid: "4", ReceiverId: "bob", ConversationType: 9},
		} {
			cursor, err := r.Send(ctx, m)
			outcomes = append(outcomes, []any{cursor.GetStream(), cursor.GetSeq(), status.Code(err)})
		}
		return outcomes
	}
	var want []any
	s := stateservertest.NewServer(t, stateservertest.Config{Options: []stateserver.Option{
		stateserver.Handle(1000, func(ctx context.Context, r *stateserver.Request) (stateserver.Reply, error) {
			want = sendAll(ctx, r)
			return stateserver.Reply{}, nil
		}),
	}})
	_, err := s.Login(t, "ann").Call(1000, nil)
	ok(t, err)

	recorder := &stateservertest.Recorder{}
	equal(t, "outcomes", sendAll(t.Context(), recorder.NewRequest(nil)), want)
	equal(t, "messages sent", len(recorder.Sent()), 5)
}

func TestARecorderClearsWhatOnlyAnAmendmentSets(t *testing.T) {
	m := direct("bob", "hello")
	m.Revision, m.Recalled, m.EditedAt, m.Reactions = 2, true, 3, []*protocol.Reaction{{Key: "+1"}}
	recorder := &stateservertest.Recorder{}
	_, err := recorder.NewRequest(nil).Send(t.Context(), m)
	ok(t, err)
	if sent := recorder.Sent()[0]; !proto.Equal(sent, direct("bob", "hello")) {
		t.Errorf("recorded %v", sent)
	}
	equal(t, "the revision of the caller's message", int(m.GetRevision()), 2)
}
