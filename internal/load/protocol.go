package load

// A Protocol is a server's client protocol. Each Append method appends the payload of one WebSocket message. Many
// goroutines call a Protocol at once.
type Protocol interface {
	// Subprotocols are offered in the WebSocket handshake.
	Subprotocols() []string
	// Inbox and Topic name streams as the server does.
	Inbox(user string) string
	Topic(id string) string

	// AppendLogin logs in and follows the user's inbox, which is the first of the streams, and groups. Each resumes from
	// its position if that has an epoch.
	AppendLogin(b []byte, token string, streams []Position) []byte
	AppendSubscribe(b []byte, stream string) []byte
	// AppendSend sends a message that is to be stored, and acknowledged once.
	AppendSend(b []byte, m Message) []byte
	// AppendHeartbeat appends nothing if the server expects none.
	AppendHeartbeat(b []byte) []byte

	// Decode tells a handler what one WebSocket message from the server holds. An error, such as a refused command,
	// ends the run.
	Decode(payload []byte, to Handler) error
}

// A Handler is told what arrives on one connection. It must not keep the slices that it is given.
type Handler interface {
	// Begin says that a stream continues after seq.
	Begin(stream, epoch []byte, seq uint64, tag uint32)
	// Live says that a stream's replay is over.
	Live(stream []byte)
	Deliver(stream []byte, seq uint64, tag uint32, content []byte)
	// Pass says that a stream has had an entry that is no message.
	Pass(stream []byte, seq uint64, tag uint32)
	// Acknowledge says that a message has been stored.
	Acknowledge()
	// Heartbeat says that a heartbeat has been answered.
	Heartbeat()
	// Topic names the stream that the connection has subscribed to, if any.
	Topic() []byte
	// Answer writes a WebSocket message to the server.
	Answer(payload []byte)
}

// Position is how far a client has read a stream.
type Position struct {
	Stream, Epoch string
	Seq           uint64
	Tag           uint32
}

// Message is one message to send.
type Message struct {
	Sender, Receiver string
	// Conversation says whether Receiver is a user, a group or a topic, as in a MessageCommand.
	Conversation int32
	// Content is ASCII, and no two messages share the first MinSize bytes.
	Content []byte
}
