package chaos

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/test/chaos/check"
)

const (
	// window is how many messages a client may have unsettled.
	window = 64

	// One in so many messages is large, and one in so many ticks asks for history.
	largeOneIn, historyOneIn = 500, 100
	largeBytes               = 20 << 10
)

// streamKinds gives the kind of stream for each conversation type.
var streamKinds = []protocol.StreamKind{
	protocol.ConversationDirect: protocol.KindUser, protocol.ConversationGroup: protocol.KindGroup, protocol.ConversationTopic: protocol.KindTopic,
}

// An outbox holds a client's messages until they are acknowledged or refused. The client's mutex guards it.
type outbox struct {
	sends  bool     // false for a client that only reads
	paused bool     // it takes no new message
	only   string   // unless empty, the one stream for which it takes new messages
	groups []string // to ask for the history of
	// oneAtATime allows one unsettled message in each conversation, as an SDK does. Other clients do not wait.
	oneAtATime bool

	writes    int
	unsettled []*unsettled // oldest first

	// echoed is set when an SDK is delivered its own message, of number awaitedEcho or higher.
	awaitedEcho int
	echoed      bool
}

type unsettled struct {
	n        int
	stream   string
	message  *protocol.MessageCommand
	inFlight bool
}

// rewind has everything unsettled written again.
func (o *outbox) rewind() {
	for _, u := range o.unsettled {
		u.inFlight = false
	}
}

func streamOf(m load.Message) string { return streamKinds[m.Conversation].Stream(m.Receiver) }

func (c *client) Busy(m load.Message) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	o, stream := &c.outbox, streamOf(m)
	return o.paused || o.only != "" && o.only != stream || len(o.unsettled) >= window ||
		o.oneAtATime && slices.ContainsFunc(o.unsettled, func(u *unsettled) bool { return u.stream == stream })
}

// Send puts messages in the outbox, from which the next tick writes them.
func (c *client) Send(messages []load.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range messages {
		n, stream := len(c.record.Sends), streamOf(m)
		command := &protocol.MessageCommand{Uuid: strconv.Itoa(n), ReceiverId: m.Receiver, ConversationType: m.Conversation, Content: string(m.Content)}
		if c.rand.IntN(largeOneIn) == 0 {
			command.Content = strings.Repeat(command.GetContent(), largeBytes/len(m.Content))
		}
		c.record.Sends = append(c.record.Sends, check.Send{Stream: stream, Sum: checksum(command)})
		c.outbox.unsettled = append(c.outbox.unsettled, &unsettled{n: n, stream: stream, message: command})
	}
}

// settle records the final reply to message n, which the given write carried. It reports false if none was due.
func (c *client) settle(n, write int, refusal int32, at check.Position) bool {
	i := slices.IndexFunc(c.outbox.unsettled, func(u *unsettled) bool { return u.n == n })
	if i < 0 {
		return false
	}
	c.outbox.unsettled = slices.Delete(c.outbox.unsettled, i, i+1)
	send := &c.record.Sends[n]
	if send.Refusal, send.Answered = refusal, time.Since(c.began); refusal == 0 {
		send.Acked, send.At = write, at
	}
	c.user.Acknowledge()
	return true
}

// queueCommands adds one tick's commands to what the session has to write.
func (c *client) queueCommands(s *session) {
	o := &c.outbox
	if len(o.groups) > 0 && !s.asking && c.rand.IntN(historyOneIn) == 0 {
		c.askHistory(s)
	}
	if c.messenger != nil {
		c.queueMessengerCommand(s)
	}
	for _, u := range o.unsettled {
		if !u.inFlight {
			c.queueMessage(s, u)
		}
	}
}

func (c *client) queueMessage(s *session, u *unsettled) {
	o := &c.outbox
	o.writes++
	write := o.writes
	if send := &c.record.Sends[u.n]; send.First == 0 {
		send.First, send.Time = write, time.Since(c.began)
	}
	u.inFlight = true
	s.request(protocol.CommandType_MESSAGE, u.message, func(reply *protocol.Command) {
		if u.inFlight = false; !worthRetry(reply) {
			c.settle(u.n, write, reply.GetCode(), position(reply.GetCursor()))
		}
	})
}

// askHistory asks for a group's newest entries or for some a little older, whether or not the client is a member now.
func (c *client) askHistory(s *session) {
	stream := c.outbox.groups[c.rand.IntN(len(c.outbox.groups))]
	request := &protocol.HistoryCommand{Stream: stream, Limit: 20}
	if seq := c.at[stream].Seq; c.rand.IntN(2) == 0 {
		request.BeforeSeq = seq - min(seq, c.rand.Uint64N(100))
	}
	s.asking = true
	s.record.Events = append(s.record.Events, check.Event{Kind: check.Asked, Stream: stream})
	s.request(protocol.CommandType_HISTORY, request, func(reply *protocol.Command) {
		s.asking = false
		var page protocol.HistoryReply
		// A seq that the client has seen is out of range once the store has gone back in time.
		expected := []codes.Code{codes.OK, codes.Unavailable, codes.PermissionDenied, codes.OutOfRange}
		if proto.Unmarshal(reply.GetData(), &page) != nil || !slices.Contains(expected, codes.Code(reply.GetCode())) {
			s.garbage("the reply %v", reply)
		}
		for _, entry := range page.GetEntries() {
			s.record.Events = append(s.record.Events, check.Event{
				Kind: check.Recalled, Time: time.Since(c.began), Stream: stream, At: position(entry.GetCursor()), Content: s.content(entry),
			})
		}
	})
}
