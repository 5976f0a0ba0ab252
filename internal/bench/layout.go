package bench

import (
	"strconv"
	"sync/atomic"
)

// A Layout says who sends to whom. Its size is the number of receivers.
type Layout string

// The layouts. Every client also follows its own inbox.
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

// A flow is the numbered messages from one sender to one topic or user.
type flow struct {
	id        uint32
	sender    *client
	envelope  Message   // without content
	receivers []*client // of a direct message, the sender too
	sent      atomic.Uint32
}

// arrange creates the clients and flows. Their names start with prefix.
func (f *Fleet) arrange(layout Layout, size int, prefix string) {
	var sender *client
	for i := range size {
		newSender := layout == Topics || layout == Direct ||
			(layout == Fanout && i == 0) || (layout == Inboxes && i%inboxesPerSender == 0)
		if newSender {
			sender = f.addClient(prefix)
			sender.sends = true
		}
		receiver := f.addClient(prefix)

		switch layout {
		case Topics, Fanout:
			if newSender {
				sender.grant.Publish = prefix + "t" + strconv.Itoa(i)
				f.addFlow(sender, Message{Topic: sender.grant.Publish})
			}
			receiver.grant.Subscribe = sender.grant.Publish
			receiver.streams = append(receiver.streams, stream{Position: Position{Stream: f.Dialect.Topic(receiver.grant.Subscribe)}})
			receiver.expect(f.flows[len(f.flows)-1])
		case Direct, Inboxes:
			direct := f.addFlow(sender, Message{Receiver: receiver.grant.User})
			receiver.expect(direct)
			sender.expect(direct)
		}
	}
}

func (f *Fleet) addClient(prefix string) *client {
	user := prefix + strconv.Itoa(len(f.clients))
	c := &client{
		fleet:   f,
		index:   len(f.clients),
		grant:   grant{User: user},
		streams: []stream{{Position: Position{Stream: f.Dialect.Inbox(user)}}},
	}
	f.clients = append(f.clients, c)
	return c
}

func (f *Fleet) addFlow(sender *client, envelope Message) *flow {
	envelope.Sender = sender.grant.User
	added := &flow{id: uint32(len(f.flows)), sender: sender, envelope: envelope}
	f.flows = append(f.flows, added)
	return added
}
