package stateserver

import (
	"github.com/holdfast-im/holdfast/stateserver/internal/command"
	"github.com/holdfast-im/holdfast/stateserver/internal/testbridge"
)

func init() {
	testbridge.NewRequest = func(c testbridge.Command, data []byte) any { return &Request{Data: data, command: c} }
	testbridge.Extension = func(option any) func(*command.Router) error { return option.(Option).apply }
}
