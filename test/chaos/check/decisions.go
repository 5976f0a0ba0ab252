package check

import (
	"slices"
	"sort"
)

// name is what a decision is called in reports, such as "block" or "unblock".
func (d Decision) name() string {
	switch {
	case !d.Grants:
		return string(d.Kind)
	case d.Kind == Removal:
		return "addition"
	default:
		return "un" + string(d.Kind)
	}
}

// checkDecisions holds each probe to the last decision that was acknowledged before it, unless another was under way.
// An addition to a group binds nothing, since Redis acknowledges it alone and may lose it.
func (c *checker) checkDecisions() {
	decisions := map[Right][]Decision{}
	for _, d := range c.Archive.Decisions {
		if decisions[d.Right] = append(decisions[d.Right], d); d.Acked > 0 {
			c.report.Archive.Decisions[d.name()]++
		} else {
			c.report.Archive.GivenUp++
		}
	}
	for _, p := range slices.Concat(c.Archive.Probes, c.groupSends()) {
		made := decisions[p.Right]
		begun := sort.Search(len(made), func(i int) bool { return made[i].Asked > p.To })
		if begun == 0 {
			continue
		}
		d := made[begun-1]
		if d.Acked == 0 || d.Acked > p.From || d.Grants && d.Kind == Removal {
			continue
		}
		c.report.Archive.Probes[d.name()]++
		if p.Allowed != d.Grants && (p.Final || !c.excuse(DecisionRewound, c.rewoundBetween(Span{d.Asked, d.Acked}, p.Span))) {
			c.violate(Reverted, "the %s of (%s, %s) was asked for at %v and acknowledged at %v; %s from %v to %v was allowed: %t",
				d.name(), d.User, d.Object, d.Asked, d.Acked, p.By, p.From, p.To, p.Allowed)
		}
	}
}

// groupSends returns the senders' messages to groups as probes of their membership.
func (c *checker) groupSends() (probes []Probe) {
	for _, client := range c.Clients {
		for _, send := range client.Sends {
			if isGroup(send.Stream) && send.Answered > 0 {
				right := Right{Kind: Removal, User: client.User, Object: send.Stream}
				probes = append(probes, Probe{Right: right, Span: send.span(), By: "MESSAGE", Allowed: send.Refusal == 0})
			}
		}
	}
	return probes
}

// wasRemoved reports whether the backend ever asked for a user's removal from a group.
func (a *Archive) wasRemoved(user, group string) bool {
	right := Right{Kind: Removal, User: user, Object: group}
	return slices.ContainsFunc(a.Decisions, func(d Decision) bool { return d.Right == right && !d.Grants })
}
