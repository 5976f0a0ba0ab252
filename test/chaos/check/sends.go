package check

import (
	"math"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
)

// checkEntries checks that each message in a stream was sent there, and that those which the store kept are there once
// and in order.
//
// A message must precede another of its sender's if the write that was acknowledged came before the other's first
// write. Nothing more is promised: a write whose outcome is unknown may be overtaken.
func (c *checker) checkEntries(s *stream) {
	for _, e := range s.entries {
		if e.Change == nil && e.Other == "" && c.sendOf(s, e.Message) == nil {
			c.violate(Invented, "%v at %s %v was not sent there, or not with that content", e.Message, s.name, e.at)
		}
	}

	latest := map[string]int{} // for each sender, the highest first write so far
	for _, e := range s.kept {
		m := e.Message
		send := c.sendOf(s, m)
		if send == nil {
			continue
		}
		if first := s.stored[m]; first != nil {
			c.violate(Repeated, "%v is in %s at %v and at %v", m, s.name, first.at, e.at)
			continue
		}
		s.stored[m] = e
		if send.Acked > 0 && send.Acked < latest[m.Sender] && !c.mayBeLost(send) {
			c.violate(Reordered, "%v is in %s at %v, behind one that was sent later", m, s.name, e.at)
		}
		latest[m.Sender] = max(latest[m.Sender], send.First)
		if e.members != nil && !e.members[m.Sender] {
			c.violate(Leaked, "%v is in %s at %v, where its sender is no member", m, s.name, e.at)
		}
	}
}

// mayBeLost reports whether the store may have lost a message after acknowledging it. An attempt that was given up can
// then store it again, out of turn.
func (c *checker) mayBeLost(send *Send) bool {
	return c.LostData || c.timeline.mayLose(send.span()) != "" || c.rewoundBetween(send.span(), Span{0, math.MaxInt64})
}

// sendOf returns the send that accounts for a message in a stream, or nil.
func (c *checker) sendOf(s *stream, m Message) *Send {
	client := c.senders[m.Sender]
	if client == nil || m.N < 0 || m.N >= len(client.Sends) {
		return nil
	}
	send := &client.Sends[m.N]
	if send.Sum != m.Sum || s.name != send.Stream && s.name != send.replyStream(m.Sender) {
		return nil
	}
	return send
}

// replyStream is the stream that the acknowledgement's cursor is in.
func (s *Send) replyStream(sender string) string {
	if strings.HasPrefix(s.Stream, inbox("")) {
		return inbox(sender)
	}
	return s.Stream
}

func (c *checker) checkSends(client *Client) {
	user := client.User
	for n, send := range client.Sends {
		m := Message{Sender: user, N: n, Sum: send.Sum}
		to := c.stream(send.Stream)
		switch {
		case send.Refusal != 0:
			c.report.Refused++
			if send.Refusal != int32(codes.PermissionDenied) || !isGroup(to.name) || !c.wasRemoved(user, to) {
				c.violate(Unserved, "%v to %s was refused with code %d", m, to.name, send.Refusal)
			}
			continue
		case send.Acked == 0:
			c.violate(Unserved, "%v to %s was never acknowledged", m, to.name)
			continue
		}

		c.report.Acked++
		if send.Acked != send.First {
			c.report.Resent++
		}
		if c.Archive != nil {
			c.checkArchived(m, &send)
		}
		if c.LostData || c.Archive != nil {
			continue
		}
		own := c.stream(send.replyStream(user))
		if e := own.stored[m]; e == nil || e.at != send.At {
			c.violate(Lost, "%v was acknowledged at %s %v, and is not there", m, own.name, send.At)
		} else if to.stored[m] == nil {
			c.violate(Lost, "%v was acknowledged, and is not in %s", m, to.name)
		}
	}
}

func (c *checker) wasRemoved(user string, group *stream) bool {
	return slices.ContainsFunc(group.kept, func(e *entry) bool { return e.removes(user) }) ||
		c.Archive != nil && c.Archive.wasRemoved(user, group.name)
}

// checkChanges checks that a group's stream has each acknowledged change. It may have more, as a call that was given up
// can still take effect.
func (c *checker) checkChanges() {
	type change struct {
		stream, user string
		added        bool
	}
	owed := map[change]int{}
	count := func(of *Change, n int) {
		for _, user := range of.Added {
			owed[change{of.Stream, user, true}] += n
		}
		for _, user := range of.Removed {
			owed[change{of.Stream, user, false}] += n
		}
	}
	for _, acked := range c.Changes {
		count(&acked, 1)
	}
	for name, s := range c.streams {
		for _, e := range s.kept {
			if e.Change != nil && isGroup(name) {
				c.report.Changes++
				count(e.Change, -1)
			}
		}
	}
	for ch, n := range owed {
		if n > 0 && !c.LostData && c.Archive == nil { // With an archive, the decisions are probed instead.
			c.violate(Lost, "%s lacks %d acknowledged changes for %s (added: %t)", ch.stream, n, ch.user, ch.added)
		}
	}
}
