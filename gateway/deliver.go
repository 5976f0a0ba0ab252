package gateway

import (
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/link"
)

// share is the part of what a StateServer has sent that concerns one loop.
type share struct {
	calls  []*link.Call
	pushes []*state.Push
}

// deliver gives each loop the calls of its own that have ended and the pushes of the streams that it follows, in one
// post. A loop that has neither is not woken. batch may be nil.
func (g *Gateway) deliver(calls []*link.Call, batch *state.PushBatch) {
	if batch.GetDropped() {
		g.linkFailed()
	}
	shares := make([]share, len(g.group.loops))
	for _, c := range calls {
		shares[c.Loop].calls = append(shares[c.Loop].calls, c)
	}
	g.group.interest.Route(batch, func(loop int, push *state.Push) { shares[loop].pushes = append(shares[loop].pushes, push) })

	heads, evictions := batch.GetHeads(), batch.GetEvictions()
	for i, l := range g.group.loops {
		if s := &shares[i]; len(s.calls)+len(s.pushes)+len(heads)+len(evictions) > 0 {
			l.post(func() {
				l.takeShare(s)
				l.applyHeadsAndEvictions(heads, evictions)
			})
		}
	}
	g.observeLag(batch)
}

func (g *Gateway) observeLag(batch *state.PushBatch) {
	now := time.Now().UnixMicro()
	for _, push := range batch.GetPushes() {
		if at := push.GetEntry().GetAcceptedAt(); at != 0 {
			g.group.metrics.lagSeconds.Observe(float64(max(now-1000*at, 0)) / 1e6)
		}
	}
}

// takeShare takes in the answers first, since one that opens a subscription lets it take the pushes.
func (l *loop) takeShare(s *share) {
	for _, c := range s.calls {
		c.Done(c.Answer)
	}
	for _, push := range s.pushes {
		l.streams.Push(push)
	}
}

// applyHeadsAndEvictions acts on the heads and evictions that a push or a renewal has brought.
func (l *loop) applyHeadsAndEvictions(heads []*protocol.Cursor, evictions []*state.Eviction) {
	l.streams.CheckHeads(heads)
	for _, e := range evictions {
		if c := l.conns[e.GetConnectionId()]; c != nil {
			c.disconnect(e.GetDisconnect())
		}
	}
}
