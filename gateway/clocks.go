package gateway

import (
	"math"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/gateway/internal/wire"
)

// never is later than any time on a loop's clock, and far from overflowing.
const never = time.Duration(math.MaxInt64 / 2)

// fromUnixMilli converts a time to the loop's clock; 0 is never.
func (l *loop) fromUnixMilli(ms int64) time.Duration {
	if ms == 0 {
		return never
	}
	return min(l.now+min(time.Until(time.UnixMilli(ms)), never), never)
}

func jitter(limit time.Duration) time.Duration { return rand.N(limit + 1) }

// A connection has one timer, set to the earliest of the times below. The login
// and idle clocks stand still while the client is waiting for us.

func (c *conn) deadlineAt() time.Duration {
	if c.phase == open && c.user == "" && c.awaitsAnswer() {
		return never
	}
	return c.deadline
}

func (c *conn) idleAt() time.Duration {
	if c.phase != open || c.awaitsAnswer() {
		return never
	}
	return c.heardAt + c.loop.g.config.IdleTimeout
}

func (c *conn) pingAt() time.Duration {
	if c.phase != open || c.blocked {
		return never
	}
	return max(c.heardAt, c.pingedAt) + c.loop.g.config.pingInterval()
}

func (c *conn) nextTick() time.Duration {
	if c.waitsForStep() {
		return c.loop.now
	}
	next := min(c.deadlineAt(), c.idleAt(), c.pingAt(), c.renewAt)
	if c.attendAt > c.loop.now {
		next = min(next, c.attendAt)
	}
	if c.phase == open && c.mayQueue() && (c.heldBack || c.paidTo > c.loop.now) {
		next = min(next, c.paidTo)
	}
	return next
}

// tick acts on whatever has come due.
func (c *conn) tick() {
	now := c.loop.now
	c.touch()
	if now >= c.renewAt {
		c.renew()
	}
	switch {
	case now >= c.deadlineAt():
		c.expire()
	case now >= c.idleAt():
		c.abort(closeWith(protocol.CloseTimeout, "idle timeout"+c.unfinishedInput()))
	case now >= c.pingAt():
		c.pingedAt = now
		c.write(wire.PingFrame)
	}
}

func (c *conn) expire() {
	switch {
	case c.phase == handshaking:
		c.abort(&farewell{reason: reasonTimeout, last: wire.Refusal(http.StatusRequestTimeout, "The handshake was not completed in time.")})
	case c.phase == open && c.user == "":
		c.abort(closeWith(protocol.CloseTimeout, "login timeout"+c.unfinishedInput()))
	case c.phase == open:
		c.abort(closeWith(protocol.CloseTokenExpired, "token expired"))
	case c.phase == finishing:
		c.abandonRequest()
	default:
		c.drop(reasonLost)
	}
}

func (c *conn) unfinishedInput() string {
	switch {
	case len(c.unparsed) > 0 && !c.heldBack:
		return ": a frame stopped halfway"
	case c.partial.Started:
		return ": a fragmented message stopped halfway"
	default:
		return ""
	}
}
