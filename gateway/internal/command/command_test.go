package command

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/envelope"
)

func queueOf(commands ...string) *Queue {
	q := new(Queue)
	for _, command := range commands {
		q.Push([]byte(command))
	}
	return q
}

func encoded(kind protocol.CommandType) string {
	return string(envelope.Marshal(&protocol.Command{Type: kind}))
}

func TestAnswerMayReplyToOnlyTheFirstCommands(t *testing.T) {
	q := queueOf("a", "b", "c")
	sent := len(q.Send(0))
	q.Push([]byte("d"))
	var got []string
	for _, r := range q.Answered(nil, sent, &state.Answer{Tail: []byte("+tail"), Response: &state.Answer_Receive{Receive: &state.ReceiveMessageResponse{
		ResponsePayload: [][]byte{[]byte("A"), []byte("B")}, Changes: []*state.SubscriptionChange{{Reply: 0}, {Reply: 1}, {Reply: 1}},
	}}}) {
		got = append(got, fmt.Sprintf("%s: %s%s, %d changes", r.Command, r.Head, r.Tail, len(r.Changes)))
	}
	if want := []string{"a: A, 1 changes", "b: B+tail, 2 changes"}; !slices.Equal(got, want) || q.Waiting() {
		t.Errorf("got %q, and waiting is %t", got, q.Waiting())
	}
	if rest := fmt.Sprintf("%s", q.Send(0)); rest != "[c d]" {
		t.Errorf("the next request has %s", rest)
	}
}

func TestUnservedRequestFailsOnlyTheCommandsThatItHad(t *testing.T) {
	q := queueOf(encoded(protocol.CommandType_MESSAGE))
	sent := len(q.Send(0))
	q.Push([]byte("later"))
	replies := q.Answered(nil, sent, &state.Answer{Response: &state.Answer_Unavailable{Unavailable: "why"}})
	if len(replies) != 1 || envelope.Code(replies[0].Head) != codes.Unavailable || envelope.Read(replies[0].Head).GetMsg() != "why" || q.Empty() {
		t.Errorf("got %q, and empty is %t", replies, q.Empty())
	}
}

func TestClearedQueueGetsNoReplies(t *testing.T) {
	q := queueOf("a")
	sent := len(q.Send(0))
	if q.Clear(); !q.InFlight() {
		t.Error("another request could overtake the abandoned one")
	}
	if replies := q.Answered(nil, sent, &state.Answer{}); len(replies) > 0 || q.InFlight() {
		t.Errorf("got %q, and in flight is %t", replies, q.InFlight())
	}
}

func TestQueueIsFullByCountOrByBytesAlsoAfterAHandover(t *testing.T) {
	for name, tt := range map[string]struct{ count, size int }{"count": {maxCommands, 1}, "bytes": {2, maxBytes / 2}} {
		var (
			q, restored Queue
			saved       state.SavedConnection
		)
		for i := range tt.count {
			if q.Full() {
				t.Fatalf("%s: full at %d commands", name, i)
			}
			q.Push(make([]byte, tt.size))
		}
		q.Send(0)
		q.Save(&saved)
		if restored.Restore(&saved); !q.Full() || !restored.Full() || restored.Waiting() {
			t.Errorf("%s: full is %t, then %t; waiting is %t", name, q.Full(), restored.Full(), restored.Waiting())
		}
	}
}

func TestLoginsTakeTurnsAndClearedOnesUseNone(t *testing.T) {
	logins, start := Logins{Limiter: rate.NewLimiter(1, 1)}, time.Unix(1000, 0)
	var (
		queues []*Queue
		sent   []int
	)
	for i := range 3 {
		q := queueOf("other", encoded(protocol.CommandType_LOGIN))
		logins.Add(q, time.Minute, func() { q.Send(time.Hour); sent = append(sent, i) })
		queues = append(queues, q)
	}
	queues[1].Clear()
	if logins.Admit(start); !slices.Equal(sent, []int{0}) || !queues[2].Waiting() || !queues[2].HasLogin() || queues[1].Waiting() {
		t.Fatalf("at first %v were sent", sent)
	}
	if logins.Admit(start.Add(time.Second)); !slices.Equal(sent, []int{0, 2}) || queues[2].WaitingSince() != time.Minute {
		t.Errorf("after a second %v were sent, the last waiting since %v", sent, queues[2].WaitingSince())
	}
}
