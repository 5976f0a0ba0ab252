// Package testbridge lets package stateservertest reach the unexported parts of package stateserver, so that those need
// not become public. Package stateserver sets the variables as it is initialised. Its types appear here as any, since it
// imports this package.
package testbridge

import (
	"context"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/command"
)

// Command is what a stateserver.Request's methods ask: a [command.Command], or a test's stand-in for one.
type Command interface {
	User() string
	Device() string
	ClientAddress() string
	IsProbe() bool
	Send(context.Context, *protocol.MessageCommand) (*protocol.Cursor, error)
}

var (
	// NewRequest returns a *stateserver.Request.
	NewRequest func(c Command, data []byte) any
	// Extension returns what a stateserver.Option does, or nil for the zero Option.
	Extension func(option any) func(*command.Router) error
)
