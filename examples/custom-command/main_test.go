package main

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/stateserver/stateservertest"
)

func TestShout(t *testing.T) {
	alice := &stateservertest.Recorder{UserID: "alice"}
	reply, err := shout(t.Context(), alice.NewRequest([]byte("hello")))
	if err != nil || string(reply.Data) != "alice: HELLO" {
		t.Errorf("got %q, %v", reply.Data, err)
	}
}

func TestShoutTakesOnlyText(t *testing.T) {
	alice := &stateservertest.Recorder{UserID: "alice"}
	for _, data := range []string{"", "\xff"} {
		if _, err := shout(t.Context(), alice.NewRequest([]byte(data))); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%q gave %v", data, err)
		}
	}
}
