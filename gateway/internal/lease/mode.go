package lease

import (
	"time"

	"github.com/holdfast-im/holdfast/api/state"
)

// pauseAfterDoubt is for how long a doubt keeps a gateway out of lease mode. Meanwhile it rewrites every session and route
// each 30 s. By the end, a key whose life an older StateServer cut short has either been renewed or has expired.
const pauseAfterDoubt = state.RenewTTL

// mode decides when a gateway is in lease mode. The zero value is not, and enters it unless it is given a doubt.
type mode struct {
	on        bool
	doubtedAt time.Time
	leftAt    time.Time // when it was last switched off
	// voidBefore is as in state.LeaseRequest. It lies in the middle of a time in which no session was written in lease mode,
	// so clocks may differ by a minute either way.
	voidBefore int64
}

// update takes note of whether there has been a doubt since the last call, and reports whether the mode has changed.
func (m *mode) update(now time.Time, doubt bool) (changed bool) {
	if !m.leftAt.IsZero() && now.Sub(m.leftAt) >= pauseAfterDoubt {
		m.voidBefore = m.leftAt.Add(pauseAfterDoubt / 2).UnixMilli()
	}
	if doubt {
		m.doubtedAt = now
	}
	on := now.Sub(m.doubtedAt) >= pauseAfterDoubt
	if m.on && !on {
		m.leftAt = now
	}
	changed, m.on = on != m.on, on
	return changed
}
