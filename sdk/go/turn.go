package holdfast

import "context"

// turnKind is a kind of command that takes turns.
type turnKind int

const (
	sendTurn   turnKind = iota
	changeTurn          // amendments and settings
	watchTurn
)

// turnKey names the commands that take turns with each other.
type turnKey struct {
	kind         turnKind
	conversation Stream
}

// turnQueue lets one command at a time be in flight, so that a later one cannot overtake a retry.
type turnQueue struct {
	turn  chan struct{} // full while a command is in flight
	users int           // commands in flight or waiting; guarded by Client.mu
}

// takeTurn waits until the earlier commands with the same key are done.
func (c *Client) takeTurn(ctx context.Context, key turnKey) (leave func(), _ error) {
	c.mu.Lock()
	q := c.turns[key]
	if q == nil {
		q = &turnQueue{turn: make(chan struct{}, 1)}
		c.turns[key] = q
	}
	q.users++
	c.mu.Unlock()
	quit := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if q.users--; q.users == 0 {
			delete(c.turns, key)
		}
	}

	select {
	case q.turn <- struct{}{}: // If the client stops, the command ahead fails and so frees the turn.
		return func() { <-q.turn; quit() }, nil
	case <-ctx.Done():
		quit()
		return nil, c.waitError(ctx)
	}
}
