package check

import "time"

// Archive is what a run with an archive adds to a History: the times of its faults, and what the backend and the probes
// did and saw.
type Archive struct {
	// Faults are those that keep entries from being archived, in the order in which they began.
	Faults []Fault
	// Losses are the times at which Redis lost data, in order.
	Losses []Loss
	// BusyMachine says that the archive may fall behind for want of a processor. A time during which the feed was late
	// with some message then counts as a fault.
	BusyMachine bool

	// Feed was followed all through the run, and Reread was read from the start at its end.
	Feed, Reread Feed
	// Stored is what ReadStream gave at the end, for each stream that exists.
	Stored map[string][]Event

	// Decisions about one right are in order, and do not overlap.
	Decisions []Decision
	Probes    []Probe
	// Garbage describes answers that the backend or a probe should never get.
	Garbage []string
}

// Span is a stretch of time, both ends included.
type Span struct{ From, To time.Duration }

func (s Span) overlaps(other Span) bool { return s.From <= other.To && other.From <= s.To }

// Part is what a Fault broke.
type Part uint8

// The parts.
const (
	Postgres    Part = iota + 1 // or the link to it
	Redis                       // or the link to it
	StateServer                 // whose streams may then have to be found by another
	lateFeed                    // nothing, but see Archive.BusyMachine
)

// Fault is a part being broken, until its repair.
type Fault struct {
	Part Part
	Span
}

// Loss is Redis losing data, until it answers again.
type Loss struct {
	Span
	// Rewound says that Redis went back to a dump, which was begun at Dumped. Otherwise it was emptied.
	Rewound bool
	Dumped  time.Duration
}

// Feed is all that one reader got from ReadFeed.
type Feed struct {
	Entries   []Event  // deliveries, each with the time of its page
	Deleted   []string // streams
	Truncated bool
}

// RightKind is a kind of Right.
type RightKind string

// The kinds of Right, by the decision that takes it away.
const (
	Removal  RightKind = "removal"  // of User from the group Object
	Deletion RightKind = "deletion" // of the group Object
	Block    RightKind = "block"    // of User by the user Object
	Ban      RightKind = "ban"      // of User
	Recall   RightKind = "recall"   // of User's message with the uuid Object
)

// Right is something that can be taken away.
type Right struct {
	Kind         RightKind
	User, Object string
}

// Decision takes a right away or gives it back. Its command is repeated until it is acknowledged.
type Decision struct {
	Right
	Grants bool
	Asked  time.Duration // before the first attempt
	Acked  time.Duration // 0 if it was given up, and its outcome is unknown
}

// Probe is an attempt to use a right, which got a clear answer.
type Probe struct {
	Right
	Span
	By      string // the command or call
	Allowed bool
	Final   bool // It was made at the end, and has no excuse.
}

// ArchiveReport is how much the verdict on a run with an archive rests on, and how often each excuse was used.
type ArchiveReport struct {
	Fed, Stored int // entries that the feed gave, and that were read at the end
	Orphans     int // entries that the feed gave and that a rewind then took
	Resumed     int // BEGINs with RESUMED at an archived cursor

	Emptied, Rewound int
	Unchecked        int           // rewinds that met a fault of PostgreSQL
	UncheckedFor     time.Duration // for how long some such rewind excuses
	LateFor          time.Duration // for how long the feed owed a message that it gave late

	Decisions map[string]int // acknowledged, by name
	GivenUp   int            // decisions that were refused, since Redis had lost their group or message
	Probes    map[string]int // that were judged, by the name of the decision that they followed
	Excused   map[Reason]int
}
