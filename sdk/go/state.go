package holdfast

import "time"

// State is the state of a client's connection.
type State string

// The states. Connecting is followed by Connected or Disconnected, and any state by Closed.
const (
	Connecting   State = "connecting"
	Connected    State = "connected"    // logged in
	Disconnected State = "disconnected" // the connection or the attempt failed; the client will try again
	Closed       State = "closed"       // the client has stopped for good
)

// StateEvent is a change of the connection. If a callback blocks through hundreds of changes, the oldest are dropped.
type StateEvent struct {
	State State
	// Err is the cause of Disconnected or Closed.
	Err error
	// CloseCode is the WebSocket close code that ended the connection: the server's, 1000 after Close, or 1006 if the
	// link broke. It is 0 if no connection was open.
	CloseCode int
	// RetryIn is the wait from Disconnected to the next attempt.
	RetryIn time.Duration
}

// StreamState is the state of one stream.
type StreamState string

// The states of a stream.
const (
	// StreamLive means that replay is over: all that the server had is committed. It comes again after each reconnect
	// or interruption.
	StreamLive StreamState = "live"
	// StreamInterrupted means that a commit failed or that the server cannot serve the stream now. The client will
	// resume it.
	StreamInterrupted StreamState = "interrupted"
	// StreamEnded means that the user may no longer follow the stream. A group begins again if the user is added again;
	// a topic needs a new Subscribe.
	StreamEnded StreamState = "ended"
)

// StreamEvent is a change of one stream.
type StreamEvent struct {
	Stream Stream
	State  StreamState
	// Err is the cause of StreamInterrupted or StreamEnded.
	Err error
}
