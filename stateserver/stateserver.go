// Package stateserver is Holdfast's business tier, for applications that build their own with further commands or with
// rules around the built-in ones:
//
//	func main() {
//		stateserver.Main(stateserver.Handle(1000, vote))
//	}
//
// A StateServer keeps nothing between commands, and any replica may serve any of them. The commands of one connection
// run one after another, in order, and those of different connections run concurrently. When a StateServer dies the
// gateway sends its commands to another, so a handler may run twice for one command and should be idempotent.
//
// Package [github.com/holdfast-im/holdfast/stateserver/stateservertest] tests handlers and wrappers.
package stateserver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/cli"
	"github.com/holdfast-im/holdfast/stateserver/internal/command"
	"github.com/holdfast-im/holdfast/stateserver/internal/testbridge"
)

// Handler runs a command, and should return when ctx ends.
//
// An error from google.golang.org/grpc/status reaches the client with its code and message. Any other error, or a
// panic, is logged and fails that one command with INTERNAL.
type Handler func(ctx context.Context, r *Request) (Reply, error)

// Request is a client's command. It is valid until its handler returns.
type Request struct {
	// Data is the command's data. A wrapper may replace it before it calls the next handler.
	Data []byte

	command testbridge.Command // a *command.Command, unless a test made the Request up
}

// UserID is who sent the command. Only a wrapper of LOGIN can find it empty, until the next handler has succeeded.
func (r *Request) UserID() string { return r.command.User() }

// DeviceID is the device that the user logged in with, and may be empty.
func (r *Request) DeviceID() string { return r.command.Device() }

// ClientAddress is the client's IP address.
func (r *Request) ClientAddress() string { return r.command.ClientAddress() }

// IsProbe reports whether the command comes from the operator, which logs in, subscribes and sends to test the cluster.
// Its user is none of the application's, so a wrapper that looks users up should pass such a command straight on.
func (r *Request) IsProbe() bool { return r.command.IsProbe() }

// Send sends a message as the backend API does: it needs no rights, and the caller names the sender. It returns the
// cursor in the receiver's stream. Derive the uuid from the command, so that a second run stores nothing new.
func (r *Request) Send(ctx context.Context, m *protocol.MessageCommand) (*protocol.Cursor, error) {
	return r.command.Send(ctx, m)
}

// Reply is what the client gets for a command that succeeded.
type Reply struct {
	Data   []byte           // at most 1 MiB
	Cursor *protocol.Cursor // optional
}

// Option adds to a StateServer. Options apply in order, and a mistake in one keeps the server from starting.
type Option struct{ apply func(*command.Router) error }

// Handle registers the handler of an application's own command type, which is 1000 or more. Only a client that has
// logged in can reach it.
func Handle(t protocol.CommandType, h Handler) Option {
	return Option{func(r *command.Router) error {
		if h == nil {
			return fmt.Errorf("the handler of command type %d is nil", t)
		}
		return r.Handle(t, h.internal)
	}}
}

// Wrap puts code around the handler of a built-in command, or of one that an earlier option registered. The wrapper
// passes the Request that it was given to next, or answers by itself.
func Wrap(t protocol.CommandType, wrap func(next Handler) Handler) Option {
	return Option{func(r *command.Router) error {
		return r.Wrap(t, func(next command.Handler) command.Handler {
			return wrap(func(ctx context.Context, r *Request) (Reply, error) {
				c := r.command.(*command.Command)
				c.Data = r.Data
				reply, err := next(ctx, c)
				return Reply(reply), err
			}).internal
		})
	}}
}

func (h Handler) internal(ctx context.Context, c *command.Command) (command.Reply, error) {
	reply, err := h(ctx, &Request{Data: c.Data, command: c})
	return command.Reply(reply), err
}

// Main runs a program that takes the arguments of "holdfast stateserver", the word stateserver included, and then
// exits.
func Main(opts ...Option) {
	root := &cobra.Command{
		Use:               filepath.Base(os.Args[0]),
		Short:             "A Holdfast StateServer with an application's own handlers",
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(Command(opts...))
	os.Exit(cli.Run(root))
}
