package live

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Entry is a message of a timeline. What it points to is never changed.
type Entry struct {
	At      *protocol.Cursor
	Message *protocol.MessageCommand
}

// Direction is an end of a timeline.
type Direction int

// The ends of a timeline.
const (
	Older Direction = iota
	Newer
)

// Timeline is the state machine of a run of one conversation's messages.
type Timeline struct {
	user, inbox  string
	conversation string
	stream       string // the one that holds the conversation's messages
	around       *protocol.MessageRef
	pageSize     uint32
	limits       Limits

	loaded bool
	run    []Entry // oldest first
	size   int     // of the run's encoded messages
	has    [2]bool // by Direction: the conversation has messages beyond that end of the run

	stale  map[uint64]bool
	reload bool
	want   [2]bool // by Direction

	asked timelineRequest
	kept  keptInputs
}

// timelineRequest is what the request in flight is for: a reload, a stale message or a page.
type timelineRequest struct {
	reload bool
	stale  uint64
	page   [2]bool // by Direction
	from   uint64  // the seq that the page adjoins
}

// NewTimeline returns a timeline that has yet to be loaded: around a message, or at the newest if around is nil.
func NewTimeline(user, conversation string, around *protocol.MessageRef, pageSize int, limits Limits) *Timeline {
	t := &Timeline{
		user: user, inbox: protocol.KindUser.Stream(user), conversation: conversation, stream: conversation,
		around: around, limits: limits, stale: make(map[uint64]bool), reload: true,
		pageSize: uint32(pageSize), //nolint:gosec // The caller has checked it.
	}
	if !isGroup(conversation) {
		t.stream = t.inbox
	}
	return t
}

// Loaded reports whether a reply has been applied.
func (t *Timeline) Loaded() bool { return t.loaded }

// Entries returns the run, oldest first. It is valid until the next call that changes the timeline.
func (t *Timeline) Entries() []Entry { return t.run }

// Has reports whether the conversation has messages beyond an end of the run.
func (t *Timeline) Has(d Direction) bool { return t.has[d] }

// Want notes that the application wants another page.
func (t *Timeline) Want(d Direction) { t.want[d] = true }

// Loading reports whether a page that was wanted is still to come.
func (t *Timeline) Loading(d Direction) bool { return t.want[d] || t.asked.page[d] }

// seqAt returns the seq at an end of a run that is not empty.
func (t *Timeline) seqAt(d Direction) uint64 {
	if d == Older {
		return t.run[0].At.GetSeq()
	}
	return t.run[len(t.run)-1].At.GetSeq()
}

func (t *Timeline) find(seq uint64) (int, bool) {
	return slices.BinarySearchFunc(t.run, seq, func(e Entry, seq uint64) int { return cmp.Compare(e.At.GetSeq(), seq) })
}

func (t *Timeline) otherEpoch(at *protocol.Cursor) bool {
	return len(t.run) > 0 && !sameEpoch(at, t.run[0].At)
}

// Apply applies an input, and reports whether what the application sees has changed.
func (t *Timeline) Apply(in Input) (changed bool) {
	t.kept.add(in, t.limits)
	switch stream := in.at.GetStream(); {
	case !t.loaded || (stream != t.stream && stream != t.inbox):
	case in.kind == deliver:
		return t.deliver(in)
	case in.kind == begin && stream == t.stream:
		harmless := in.reason == protocol.BeginReason_FRESH && len(t.run) > 0 && !t.otherEpoch(in.at) &&
			(t.has[Newer] || in.at.GetSeq() <= t.seqAt(Newer))
		t.reload = t.reload || !harmless
	}
	return false
}

func (t *Timeline) deliver(in Input) (changed bool) {
	i, inRun := t.find(in.at.GetSeq())
	switch amendment := in.event.GetAmendment(); {
	case in.typeZero, inRun && in.at.GetStream() == t.stream && reusesSeq(in.at, t.run[i].At):
		t.reload = true
	case in.membership != nil:
		joined := in.at.GetStream() == t.inbox && len(in.membership.GetRemoved()) == 0
		t.reload = t.reload || joined && protocol.KindGroup.Stream(in.membership.GetGroupId()) == t.conversation
	case in.conversation(t.user) != t.conversation:
	case in.event.GetHistoryShown() != nil:
		changed = len(t.run) > 0 && !t.has[Older]
		t.has[Older], t.reload = len(t.run) > 0, t.reload || len(t.run) == 0
	case in.message == nil && amendment == nil:
	case t.otherEpoch(in.at):
		t.reload = true
	case amendment != nil:
		return t.amend(amendment)
	case inRun:
		return t.revise(i, in.message)
	case i > 0 && i < len(t.run): // The run has no hole, so the store has lost writes and used their seqs again.
		t.reload = true
	case i == len(t.run) && !t.has[Newer]:
		t.extend(Newer, []Entry{{At: in.at, Message: in.message}})
		return true
	}
	return changed
}

func (t *Timeline) amend(a *protocol.Amendment) (changed bool) {
	i, inRun := t.find(a.GetSeq())
	switch {
	case !inRun || revisionOf(a) <= t.run[i].Message.GetRevision():
		return false
	case a.GetMessage() == nil:
		t.stale[a.GetSeq()] = true
		return false
	default:
		return t.revise(i, a.GetMessage())
	}
}

// revise replaces a message of the run if m is a later revision of it.
func (t *Timeline) revise(i int, m *protocol.MessageCommand) (changed bool) {
	if m.GetRevision() <= t.run[i].Message.GetRevision() {
		return false
	}
	t.size += proto.Size(m) - proto.Size(t.run[i].Message)
	t.run[i].Message = m
	t.trim(Older)
	return true
}

// extend adds entries, oldest first, at an end of the run.
func (t *Timeline) extend(d Direction, entries []Entry) {
	for _, e := range entries {
		t.size += proto.Size(e.Message)
	}
	if d == Older {
		t.run = append(entries, t.run...)
		t.trim(Newer)
	} else {
		t.run = append(t.run, entries...)
		t.trim(Older)
	}
}

// trim removes messages at one end until the run is within its limits, or has only one.
func (t *Timeline) trim(d Direction) {
	for len(t.run) > 1 && (len(t.run) > t.limits.Messages || t.size > t.limits.MessageBytes) {
		if d == Older {
			t.remove(0)
		} else {
			t.remove(len(t.run) - 1)
		}
		t.has[d] = true
	}
}

func (t *Timeline) remove(i int) {
	t.size -= proto.Size(t.run[i].Message)
	delete(t.stale, t.run[i].At.GetSeq())
	if i == 0 { // A full timeline does this for each new message, so the rest is not moved.
		t.run[0], t.run = Entry{}, t.run[1:]
	} else {
		t.run = slices.Delete(t.run, i, i+1)
	}
}

// Request returns the command to send, or nil if none is needed or one is in flight. Reply or Failed must follow it.
func (t *Timeline) Request() *protocol.MessagesCommand {
	if t.kept.inFlight {
		return nil
	}
	command := &protocol.MessagesCommand{Conversation: t.conversation, Limit: t.pageSize}
	switch {
	case t.reload:
		t.asked, t.reload = timelineRequest{reload: true}, false
		clear(t.stale)
		if !t.loaded {
			command.Around = t.around
		}
	case len(t.stale) > 0:
		t.asked = timelineRequest{stale: slices.Min(slices.Collect(maps.Keys(t.stale)))}
		delete(t.stale, t.asked.stale)
		command.AfterSeq, command.Limit = new(t.asked.stale-1), 1
	case t.askPage(Older):
		command.BeforeSeq = t.asked.from
	case t.askPage(Newer):
		command.AfterSeq = new(t.asked.from)
	default:
		return nil
	}
	t.kept.inFlight = true
	return command
}

// askPage clears the wish for a page, and makes it the request in flight if there is such a page.
func (t *Timeline) askPage(d Direction) bool {
	wanted := t.want[d] && t.has[d] && len(t.run) > 0
	t.want[d] = false
	if wanted {
		t.asked.page[d], t.asked.from = true, t.seqAt(d)
	}
	return wanted
}

// Failed ends the request in flight, and wants again what it was for.
func (t *Timeline) Failed() {
	t.reload = t.reload || t.asked.reload
	t.want = [2]bool{t.Loading(Older), t.Loading(Newer)}
	if _, inRun := t.find(t.asked.stale); inRun {
		t.stale[t.asked.stale] = true
	}
	t.asked, t.kept = timelineRequest{}, keptInputs{}
}

// Reply applies the reply to the request in flight.
func (t *Timeline) Reply(reply *protocol.HistoryReply) {
	asked, d := t.asked, Older
	if asked.page[Newer] {
		d = Newer
	}
	// If the run was trimmed meanwhile, the page would leave a hole.
	if t.kept.overflowed || (asked.page[d] && asked.from != t.seqAt(d)) {
		t.Failed()
		return
	}
	t.asked = timelineRequest{}
	switch entries := entriesIn(reply); {
	case asked.reload:
		clear(t.stale)
		t.loaded, t.run, t.size, t.has = true, nil, 0, [2]bool{reply.GetMore(), reply.GetMoreNewer()}
		t.extend(Newer, entries)
	case len(entries) > 0 && t.otherEpoch(entries[0].At):
		t.reload = true
	case asked.page[d]:
		t.has[d] = reply.GetMore()
		t.extend(d, entries)
	default:
		t.refresh(asked.stale, entries)
	}
	for _, in := range t.kept.take() {
		t.Apply(in)
	}
}

// refresh replaces a stale message by the one that was read for it, or removes it if the server no longer has it.
func (t *Timeline) refresh(seq uint64, read []Entry) {
	switch i, inRun := t.find(seq); {
	case !inRun:
	case len(read) > 0 && read[0].At.GetSeq() == seq:
		t.revise(i, read[0].Message)
	default:
		t.remove(i)
		t.reload = t.reload || len(t.run) == 0
	}
}

// entriesIn returns the messages of a page, oldest first.
func entriesIn(page *protocol.HistoryReply) []Entry {
	var entries []Entry
	for _, frame := range page.GetEntries() {
		if m := Deliver(frame).message; m != nil {
			entries = append(entries, Entry{At: frame.GetCursor(), Message: m})
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.At.GetSeq(), b.At.GetSeq()) })
	return entries
}
