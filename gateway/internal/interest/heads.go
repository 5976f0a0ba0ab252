package interest

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/follow"
)

const (
	// headTTL is for how long a head is of use. Its route then still has a whole interval left in which to be renewed.
	headTTL = state.LongRenewTTL - state.LongRenewInterval
	// headsPerGeneration bounds each of the two generations, to about 5 MB, or 20 if every user has just one group.
	headsPerGeneration = 200_000
	// headsPerUser is twice the groups of a user, who may have left some.
	headsPerUser = 2 * protocol.MaxGroups
)

// Head says that a user is a member of a group, and that a position is the group's head.
type Head struct {
	User, Stream string
	follow.Position
}

// heads has when each Head was known to be true, with the route to this gateway in place. It stays true until a push
// arrives, because a removal is an entry too, and in lease mode no push is lost unnoticed. So a user who comes back to
// such a group needs no call.
type heads struct {
	current, older map[string][]knownHead // by user; nil outside lease mode
	count          int                    // in current
	since          time.Duration          // when lease mode began
}

// knownHead is a Head of a user, as hashes.
type knownHead struct {
	stream, position uint64
	at               time.Duration
}

func (x *Index) hash(head Head) knownHead {
	return knownHead{stream: maphash.String(x.seed, head.Stream), position: maphash.Comparable(x.seed, head.Position)}
}

// find returns a user's heads, and the index of the one for a stream or -1.
func (h *heads) find(user string, stream uint64) (known []knownHead, i int) {
	if known = h.current[user]; known == nil {
		known = h.older[user]
	}
	return known, slices.IndexFunc(known, func(k knownHead) bool { return k.stream == stream })
}

// SetLeaseMode starts or stops the remembering of heads, and forgets them all.
func (x *Index) SetLeaseMode(on bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.heads = (heads{}); on {
		x.heads = heads{current: map[string][]knownHead{}, since: time.Since(x.origin)}
	}
}

// Remember notes that a Head was true at some moment after t, and that the group's route was renewed after t too.
func (x *Index) Remember(head Head, t time.Time) {
	next := x.hash(head)
	next.at = t.Sub(x.origin)
	x.mu.Lock()
	defer x.mu.Unlock()
	h := &x.heads
	if h.current == nil || next.at < h.since {
		return
	}
	if h.count >= headsPerGeneration {
		h.current, h.older, h.count = map[string][]knownHead{}, h.current, 0
	}
	known, i := h.find(head.User, next.stream)
	if i >= 0 && known[i].at < next.at {
		known[i] = next
	} else if i < 0 && len(known) < headsPerUser {
		known = append(known, next)
	}
	h.count += len(known) - len(h.current[head.User])
	h.current[head.User] = known
}

// Recall reports whether a Head is still true, and returns the time that it was remembered with. As with PushedSince, the
// loop must follow the stream already.
func (x *Index) Recall(head Head, now time.Time) (t time.Time, ok bool) {
	want := x.hash(head)
	x.mu.Lock()
	defer x.mu.Unlock()
	known, i := x.heads.find(head.User, want.stream)
	if i < 0 || known[i].position != want.position {
		return time.Time{}, false
	}
	t = x.origin.Add(known[i].at)
	return t, now.Sub(t) < headTTL && *x.lastPush(head.Stream) < known[i].at
}
