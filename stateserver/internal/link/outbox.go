package link

import (
	"slices"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/budget"
)

const (
	// largeAnswerBytes is the size from which an answer is large, and is sent after small ones. Any with a tail is
	// large.
	largeAnswerBytes = 16 << 10

	// A batch takes small answers until they pass enoughSmallBytes, and then large ones until they pass
	// enoughLargeBytes. That and one batch of pushes bound what the next small answer waits behind. No answer takes a
	// batch to state.MaxBatchBytes.
	enoughSmallBytes = 1 << 20
	enoughLargeBytes = 256 << 10
)

// answer is an answer that waits to be sent, and what its call holds until then.
type answer struct {
	*state.Answer
	bytes int // without the tail
	cost  int64
	reads *budget.Call
}

func newAnswer(a *state.Answer, cost int64, reads *budget.Call) answer {
	return answer{a, a.SizeVT() - len(a.GetTail()), cost, reads}
}

// outbox decides which answers of a link leave together. Small ones go first, so that a message's reply never waits
// behind other clients' snapshots.
type outbox struct {
	small, large []answer // oldest first
}

func (o *outbox) empty() bool { return len(o.small)+len(o.large) == 0 }

func (o *outbox) add(a answer) {
	if a.bytes < largeAnswerBytes && len(a.GetTail()) == 0 {
		o.small = append(o.small, a)
	} else {
		o.large = append(o.large, a)
	}
}

// take removes the answers for the next batch. If the gateway takes tails, a tail is sent once for all who wait for it;
// otherwise each gets a copy.
func (o *outbox) take(takesTails bool) []answer {
	n := 0
	for size := 0; n < len(o.small) && size < enoughSmallBytes; n++ {
		size += o.small[n].bytes
	}
	batch := o.small[:n:n]
	if o.small = o.small[n:]; len(o.small) == 0 {
		o.small = nil
	}
	if len(o.large) == 0 {
		return batch
	}

	// An answer whose tail is in the batch already joins it even if the batch is full, until such answers pass
	// enoughSmallBytes.
	size, sharedSize, senders := 0, 0, map[tailID]uint64{}
	o.large = slices.DeleteFunc(o.large, func(a answer) bool {
		tail := idOf(a.GetTail())
		switch sender, sent := senders[tail]; {
		case sent && sharedSize < enoughSmallBytes:
			a.Tail, a.SameTailAs = nil, sender
			sharedSize += a.bytes
		case size >= enoughLargeBytes:
			return false
		case takesTails && tail.length > 0:
			senders[tail] = a.GetId()
			size += a.bytes + tail.length
		default:
			joinTail(a.Answer)
			size += a.bytes + tail.length
		}
		batch = append(batch, a)
		return true
	})
	return batch
}

// tailID identifies a tail by its memory, so the answers of one shared read have the same.
type tailID struct {
	start  *byte
	length int
}

func idOf(tail []byte) tailID {
	if len(tail) == 0 {
		return tailID{}
	}
	return tailID{&tail[0], len(tail)}
}

// joinTail moves an answer's tail to the end of the message that it belongs to.
func joinTail(a *state.Answer) {
	if open := a.GetOpen(); open != nil {
		open.Begin = append(open.Begin, a.GetTail()...)
	} else if replies := a.GetReceive().GetResponsePayload(); len(replies) > 0 {
		replies[len(replies)-1] = append(replies[len(replies)-1], a.GetTail()...)
	}
	a.Tail = nil
}
