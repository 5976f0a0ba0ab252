package stateservertest_test

import (
	"context"
	"fmt"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver"
	"github.com/holdfast-im/holdfast/stateserver/stateservertest"
)

// A handler may run twice for one command. This one sends its message only once.
func ExampleRecorder() {
	wave := func(ctx context.Context, r *stateserver.Request) (stateserver.Reply, error) {
		_, err := r.Send(ctx, &protocol.MessageCommand{Uuid: "wave", SenderId: r.UserID(), ReceiverId: string(r.Data), Content: "Hello"})
		return stateserver.Reply{}, err
	}

	alice := &stateservertest.Recorder{UserID: "alice"}
	for range 2 {
		if _, err := wave(context.Background(), alice.NewRequest([]byte("bob"))); err != nil {
			fmt.Println(err)
		}
	}
	for _, m := range alice.Sent() {
		fmt.Println(m.GetSenderId(), "to", m.GetReceiverId()+":", m.GetContent())
	}
	// Output: alice to bob: Hello
}

// A wrapper is called with a next handler of the test's own.
func ExampleRecorder_wrapper() {
	handler := noGuests(func(context.Context, *stateserver.Request) (stateserver.Reply, error) {
		return stateserver.Reply{}, nil
	})
	for _, user := range []string{"alice", "guest-1"} {
		client := &stateservertest.Recorder{UserID: user}
		_, err := handler(context.Background(), client.NewRequest(nil))
		fmt.Println(user, err)
	}
	// Output:
	// alice <nil>
	// guest-1 rpc error: code = PermissionDenied desc = guests cannot send
}
