// Package check judges what the clients of a cluster sent and saw. It does no I/O, and knows the client protocol and
// nothing of how the servers work.
//
// Readers' deliveries are joined into one tree for each stream, in which every entry has one content and one
// predecessor. The path from the stream's final head is what the store kept; a branch is what it lost in going back in
// time. Sends are judged against that path, and each reader against the tree.
//
// Conversation lists are judged apart from that, by [JudgeConversations], against a replay of the streams.
//
// With an [Archive], Redis is made to lose data. Sends are then judged against the feed, and the times of the faults
// decide what may be missing from it.
package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Rule names a kind of violation.
type Rule string

// The rules.
const (
	Lost       Rule = "lost"         // an acknowledged write is not in its stream, or not where its reply said
	Repeated   Rule = "repeated"     // stored twice, or delivered twice without a BEGIN
	Skipped    Rule = "skipped"      // a delivery left a hole behind it
	Reordered  Rule = "reordered"    // a sender's messages are not in the order sent
	Invented   Rule = "invented"     // nobody sent that content to that stream
	Disagreed  Rule = "disagreed"    // readers differ on an entry or on its predecessor
	Misled     Rule = "misled"       // BEGIN or END is missing, or says what is not so
	Leaked     Rule = "leaked"       // an entry was read or written without the right
	LeftBehind Rule = "left behind"  // a reader never reached the end of a stream
	Unserved   Rule = "unserved"     // a send was never settled, or was refused without cause
	Dropped    Rule = "disconnected" // a connection was closed without an excuse
	Garbled    Rule = "garbled"      // a frame made no sense
	Miscounted Rule = "miscounted"   // a list of conversations, or a mark's count, differs from a recount
	Reverted   Rule = "reverted"     // an acknowledged removal, deletion, block, ban or recall, or a lifting, does not hold
)

const (
	// examples is how many violations of each rule are described.
	examples = 10
	// noticeWithin is how long after a fault a client may find its connection closed.
	noticeWithin = 10 * time.Second
)

// Verdict is how often each rule was broken, and the first few cases of each.
type Verdict struct {
	Violations map[Rule]int
	Examples   []string
}

func (v *Verdict) violate(rule Rule, format string, args ...any) {
	if v.Violations == nil {
		v.Violations = map[Rule]int{}
	}
	if v.Violations[rule]++; v.Violations[rule] <= examples {
		v.Examples = append(v.Examples, string(rule)+": "+fmt.Sprintf(format, args...))
	}
}

// Report is the verdict, and how much it rests on.
type Report struct {
	Verdict

	Acked, Refused, Resent int // messages; the last were acknowledged on a later write
	Deliveries, Recalled   int
	Changes                int // membership entries in groups
	Undone                 int // entries that were delivered and that the store then lost
	Connections            int
	Begins                 map[protocol.BeginReason]int
	Closes                 map[int]int // by code, without those that clients chose

	Archive *ArchiveReport // nil without an archive
}

type checker struct {
	*History
	report  Report
	streams map[string]*stream
	senders map[string]*Client

	// These are empty without an archive.
	fed      map[string]*fedStream
	timeline timeline
	rewinds  []uncheckedRewind
}

// Check judges a finished run.
func Check(h *History) Report {
	c := &checker{History: h, streams: map[string]*stream{}, senders: map[string]*Client{}, report: Report{
		Begins: map[protocol.BeginReason]int{}, Closes: map[int]int{},
	}}
	for _, client := range h.Clients {
		if len(client.Sends) > 0 {
			c.senders[client.User] = client
		}
		c.merge(client)
	}
	for _, s := range c.streams {
		slices.Sort(s.sent)
		c.trace(s)
		c.checkEntries(s)
	}
	c.checkChanges()
	if h.Archive != nil {
		c.checkArchive()
	}
	for _, client := range h.Clients {
		c.checkSends(client)
		c.checkReader(client)
		c.checkConns(client)
	}
	slices.Sort(c.report.Examples)
	return c.report
}

func (c *checker) violate(rule Rule, format string, args ...any) {
	c.report.violate(rule, format, args...)
}

func (c *checker) checkConns(client *Client) {
	for _, conn := range client.Conns {
		c.report.Connections++
		for _, garbage := range conn.Garbage {
			c.violate(Garbled, "%s got %s", client.User, garbage)
		}
		if conn.Code == 0 {
			continue
		}
		c.report.Closes[conn.Code]++
		if !slices.ContainsFunc(c.Excuses, func(e Excuse) bool { return e.covers(conn) }) {
			c.violate(Dropped, "%s was connected to %s from %v, and closed with %d at %v",
				client.User, conn.Addr, conn.Opened, conn.Code, conn.Closed)
		}
	}
}

func (e Excuse) covers(conn *Conn) bool {
	return e.Addr == conn.Addr && e.Code == conn.Code &&
		conn.Opened <= e.To && e.From <= conn.Closed && conn.Closed <= e.To+noticeWithin
}
