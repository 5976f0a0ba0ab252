// Failingsends is a bad release for the tests: a StateServer whose every send fails with code 13.
package main

import (
	"context"
	"errors"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver"
)

func main() {
	stateserver.Main(stateserver.Wrap(protocol.CommandType_MESSAGE, func(stateserver.Handler) stateserver.Handler {
		return func(context.Context, *stateserver.Request) (stateserver.Reply, error) {
			return stateserver.Reply{}, errors.New("this build cannot send")
		}
	}))
}
