// Custom-command is a StateServer with one command of its own.
//
// Command 1000 takes UTF-8 text as its data. The reply's data is the sender's user ID, a colon and a space, and the
// text in upper case: alice sends "hello" and gets "alice: HELLO". Data that is empty or not UTF-8 gets code 3.
package main

import (
	"context"
	"strings"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/stateserver"
)

func main() {
	stateserver.Main(stateserver.Handle(1000, shout))
}

func shout(_ context.Context, r *stateserver.Request) (stateserver.Reply, error) {
	if len(r.Data) == 0 || !utf8.Valid(r.Data) {
		return stateserver.Reply{}, status.Error(codes.InvalidArgument, "data must be UTF-8 text")
	}
	return stateserver.Reply{Data: []byte(r.UserID() + ": " + strings.ToUpper(string(r.Data)))}, nil
}
