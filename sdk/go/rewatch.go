package holdfast

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// restoreAllWatchesLocked has every watch sent again, as a new connection has none.
func (c *Client) restoreAllWatchesLocked(s *session) {
	for _, w := range c.watches.users {
		w.due, w.alone = true, false
		c.startRestoringLocked(s)
	}
}

// restoreWatchLaterLocked has one watch sent again, with backoff for as long as no PRESENCE comes of it.
func (c *Client) restoreWatchLaterLocked(s *session, user string) {
	w := c.watches.users[user]
	if w == nil {
		return
	}
	if w.retry != nil {
		w.retry.Stop()
	}
	w.retry = time.AfterFunc(c.cfg.backoff(w.failures), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if s.ctx.Err() == nil { // Otherwise the next login does it.
			w.due = true
			c.startRestoringLocked(s)
		}
	})
	w.failures++
}

func (c *Client) startRestoringLocked(s *session) {
	if !s.restoring {
		s.restoring = true
		go func() {
			for more := true; more; {
				more = c.restoreBatch(s)
			}
		}()
	}
}

// restoreBatch sends one WATCH for users who are due. It returns false if there are none, or the session has ended.
func (c *Client) restoreBatch(s *session) (more bool) {
	leave, err := c.takeTurn(s.ctx, turnKey{kind: watchTurn})
	if err != nil {
		return false
	}
	defer leave()
	batch := c.takeDueWatches(s)
	if len(batch) == 0 {
		return false
	}
	err = c.featureCommand(s.ctx, protocol.CommandType_WATCH, &protocol.WatchCommand{Add: batch}, nil)

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, user := range batch {
		switch w := c.watches.users[user]; {
		case err == nil || w == nil || s.ctx.Err() != nil:
		case errors.Is(err, Internal):
			c.restoreWatchLaterLocked(s, user)
		case len(batch) == 1 || errors.Is(err, Unimplemented): // The latter would be the answer for each of them.
			c.endWatchLocked(user, err)
		default:
			w.due, w.alone = true, true
		}
	}
	return true
}

// takeDueWatches returns the users for the next WATCH. If there are none, the restoring is over.
func (c *Client) takeDueWatches(s *session) (batch []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.ctx.Err() != nil { // Those that are due are the next session's.
		return nil
	}
	for _, user := range slices.Sorted(maps.Keys(c.watches.users)) {
		w := c.watches.users[user]
		if !w.due || (w.alone && len(batch) > 0) {
			continue
		}
		w.due, batch = false, append(batch, user)
		if w.alone || len(batch) == protocol.MaxWatchBatch {
			break
		}
	}
	s.restoring = len(batch) > 0
	return batch
}
