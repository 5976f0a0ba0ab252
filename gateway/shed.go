package gateway

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/gobwas/ws"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// shed closes a connection that the gateway can no longer serve. One that is in its handshake gets a 503 with httpText.
func (c *conn) shed(code ws.StatusCode, text, httpText string) {
	if c.phase == handshaking {
		c.close(httpRefusal(reasons[code], http.StatusServiceUnavailable, httpText))
	} else {
		c.close(closeFrame(code, text))
	}
}

// Drain begins with the fullest loop, so that the connections of a gateway that closes only some stay evenly spread.
func (g *loopGroup) Drain(n int) {
	for _, l := range slices.SortedFunc(slices.Values(g.loops), func(a, b *loop) int { return cmp.Compare(b.sockets.Load(), a.sockets.Load()) }) {
		l.do(func() {
			for _, c := range l.conns {
				if n <= 0 {
					return
				} else if c.phase <= open {
					c.shed(protocol.CloseDraining, "gateway is draining", "This gateway is draining. Connect again.")
					n--
				}
			}
		})
	}
}

func (g *loopGroup) AbandonRequests() {
	g.broadcast(func(l *loop) {
		for _, c := range l.conns {
			c.abandonRequest()
			c.MarkDirty()
		}
	})
}

func (g *loopGroup) unfinishedBytes() (n int64) {
	for _, l := range g.loops {
		n += l.parser.Unfinished()
	}
	return n
}

// shedUnfinished closes the connections whose unfinished input is largest and oldest, once the gateway is over its
// cap on that memory and this loop is over its share. Refusing whoever comes next would let a few stalled clients
// shut everyone else out. It frees a tenth more than it must, so that it runs rarely.
func (l *loop) shedUnfinished() {
	config, now := &l.group.config, l.clock.Now
	share := max(config.MaxUnfinishedBytes/int64(len(l.group.loops)), 4*int64(max(config.MaxMessageBytes, config.MaxHandshakeBytes)))
	if l.parser.Unfinished() <= share || l.group.unfinishedBytes() <= config.MaxUnfinishedBytes {
		return
	}
	var holders []*conn
	for _, c := range l.conns {
		if c.input.ByteSeconds(now) > 0 {
			holders = append(holders, c)
		}
	}
	slices.SortFunc(holders, func(a, b *conn) int { return cmp.Compare(b.input.ByteSeconds(now), a.input.ByteSeconds(now)) })
	const why = "too much memory is held by unfinished messages"
	for _, c := range holders {
		if l.parser.Unfinished() <= share-share/10 {
			return
		}
		c.shed(protocol.CloseOverloaded, why, why)
	}
}
