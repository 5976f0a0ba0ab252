package load

import (
	"crypto/rand"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// A Flow is the numbered messages from one sender to one user, group or topic.
type Flow struct {
	Message // the envelope, without content

	id        uint32
	from      *User
	receivers []*User
	sent      atomic.Uint32
}

// AddFlow adds a flow. Each of its messages must reach each of the receivers once and in order. The sender of a
// direct message gets a copy, and so is one of the receivers.
func (g *Generator) AddFlow(from *User, conversation int32, to string, receivers ...*User) *Flow {
	f := &Flow{Message: Message{Sender: from.ID, Conversation: conversation, Receiver: to}, id: uint32(len(g.Flows)), from: from}
	from.sends, g.Flows = true, append(g.Flows, f)
	for _, u := range receivers {
		f.addReceiver(u)
	}
	return f
}

func (f *Flow) addReceiver(u *User) {
	u.trackers[f.id], f.receivers = new(tracker), append(f.receivers, u)
}

// connected counts the receivers that are connected.
func (f *Flow) connected() (n int64) {
	for _, u := range f.receivers {
		if u.connected {
			n++
		}
	}
	return n
}

// A Layout says who sends to whom. Its size is the number of receivers.
type Layout string

// The layouts. Every user also follows its own inbox.
const (
	// Idle has no senders.
	Idle Layout = "idle"
	// Topics gives each receiver a topic and a sender of its own.
	Topics Layout = "topics"
	// Direct gives each receiver a sender of direct messages, who gets a copy of each.
	Direct Layout = "direct"
	// Fanout has one topic and one sender for all receivers.
	Fanout Layout = "fanout"
	// Inboxes is Direct with one sender for each 50 receivers, for filling their inboxes.
	Inboxes Layout = "inboxes"
)

// inboxesPerSender keeps a sender within a gateway's default command rate.
const inboxesPerSender = 50

// Arrange adds the users and flows of a layout, and returns g. Their IDs start with "bench-" and a random word, so
// that two generators never share a stream.
func (g *Generator) Arrange(layout Layout, size int) *Generator {
	prefix := "bench-" + strings.ToLower(rand.Text()[:8]) + "-"
	addUser := func() *User { return g.AddUser(prefix + strconv.Itoa(len(g.Users))) }
	var sender *User
	for i := range size {
		newSender := layout == Topics || layout == Direct ||
			(layout == Fanout && i == 0) || (layout == Inboxes && i%inboxesPerSender == 0)
		if newSender {
			sender = addUser()
		}
		switch receiver := addUser(); layout {
		case Topics, Fanout:
			if newSender {
				sender.rights.publish = prefix + "t" + strconv.Itoa(i)
				g.AddFlow(sender, protocol.ConversationTopic, sender.rights.publish)
			}
			receiver.rights.subscribe = sender.rights.publish
			g.Flows[len(g.Flows)-1].addReceiver(receiver)
		case Direct, Inboxes:
			g.AddFlow(sender, protocol.ConversationDirect, receiver.ID, receiver, sender)
		}
	}
	return g
}
