package conversation

import (
	"encoding/binary"
	"slices"
)

// groupField is the field of the only row in a group's checkpoint.
const groupField = ""

// maxRecalled is how many recalls a row keeps the seq of.
const maxRecalled = 1000

// flags are the properties of a row that are true or false.
type flags uint64

const (
	muted flags = 1 << iota
	pinned
	hidden
	blocked
	peerWrote

	settings = muted | pinned | hidden | blocked
)

func (f flags) has(flag flags) bool { return f&flag != 0 }

// set changes a flag, unless to is nil.
func (f *flags) set(flag flags, to *bool) {
	if to != nil && *to {
		*f |= flag
	} else if to != nil {
		*f &^= flag
	}
}

// mark is how far a user has read. It includes the number of messages up to there, so an unread count is a subtraction,
// however many messages there are.
type mark struct {
	read  uint64 // the seq that the user has read up to
	start uint64 // the seq after which messages count as unread: read, or the user's joining if that is later
	count uint64 // of the conversation's messages up to start
}

// raise returns the later of two marks, as lua/lib/raise.lua does.
func (m mark) raise(other mark) mark {
	if other.start > m.start {
		m.start, m.count = other.start, other.count
	}
	m.read = max(m.read, other.read)
	return m
}

// row is what a checkpoint has of one conversation. A group has one row in its own checkpoint, with its messages, and one in
// the inbox of each member who has marked or configured it.
type row struct {
	flags
	count    uint64 // of all messages that have been folded
	activeAt uint64 // when the last was sent, in Unix ms; for a group in an inbox, the last at hiddenAt
	recent   []item // the newest part of the index, which is empty only if there is no message

	recalled []uint64 // the seqs of recalled messages, ascending; in an inbox only those that are unread
	// When recalled is full its lowest seq is dropped, and counted here. A mark below droppedFrom still gets the exact count.
	dropped, droppedFrom uint64

	mark       mark   // in an inbox. For a group, only read is set: it is the mark that the user's devices were last told of.
	lastOwn    uint64 // the seq of the user's newest message in a direct conversation
	peerRead   uint64 // as in protocol.Conversation
	hiddenAt   uint64 // for a group in an inbox: it is hidden while it has no message after this seq
	groupEpoch string // of mark and hiddenAt, for a group in an inbox
}

// lastSeq returns the seq of the newest message, or 0.
func (r *row) lastSeq() uint64 {
	if len(r.recent) == 0 {
		return 0
	}
	return r.recent[len(r.recent)-1].seq
}

// unread counts the messages after a mark that are not recalled. None of them is the user's own, since sending moves the
// mark. With 9 messages, 4 of them up to the mark, and one after it recalled, that is 9 - 4 - 1.
func (r *row) unread(m mark) uint64 {
	first, _ := slices.BinarySearch(r.recalled, m.start+1)
	notUnread := m.count + uint64(len(r.recalled)-first)
	if m.start < r.droppedFrom {
		notUnread += r.dropped
	}
	return r.count - min(r.count, notUnread)
}

// badge returns what a row of an inbox adds to the total.
func (r *row) badge() uint64 {
	if r.has(muted) {
		return 0
	}
	return r.unread(r.mark)
}

// moveMark raises the mark of a direct conversation, and forgets the recalls that no longer matter.
func (r *row) moveMark(to mark) {
	r.mark = r.mark.raise(to)
	first, _ := slices.BinarySearch(r.recalled, r.mark.start+1)
	r.recalled = r.recalled[first:]
	if r.mark.start >= r.droppedFrom {
		r.dropped, r.droppedFrom = 0, 0
	}
}

// recall stops a message from counting as unread.
func (r *row) recall(seq uint64) {
	i, found := slices.BinarySearch(r.recalled, seq)
	if found || seq <= r.mark.start || seq > r.lastSeq() {
		return
	}
	if r.recalled = slices.Insert(r.recalled, i, seq); len(r.recalled) > maxRecalled {
		if r.dropped++; r.dropped == 1 || r.recalled[0] < r.droppedFrom {
			r.droppedFrom = r.recalled[0]
		}
		r.recalled = r.recalled[1:]
	}
}

// numbers lists the fields that are stored as one varint each, in their stored order.
func (r *row) numbers() [11]*uint64 {
	return [...]*uint64{
		(*uint64)(&r.flags), &r.count, &r.activeAt, &r.dropped, &r.droppedFrom,
		&r.mark.read, &r.mark.start, &r.mark.count, &r.lastOwn, &r.peerRead, &r.hiddenAt,
	}
}

// encode returns the stored form: the numbers, and then recent, recalled and groupEpoch, each after its length. A row
// with nothing in it is "". Protobuf's field tags would add a tenth to what Redis needs for a row.
func (r *row) encode() string {
	if r.flags == 0 && r.count == 0 && r.mark.read == 0 {
		return ""
	}
	var b []byte
	for _, n := range r.numbers() {
		b = binary.AppendUvarint(b, *n)
	}
	b = appendItems(b, r.recent)
	b = binary.AppendUvarint(b, uint64(len(r.recalled)))
	previous := uint64(0)
	for _, seq := range r.recalled {
		b, previous = binary.AppendUvarint(b, seq-previous), seq
	}
	return string(append(binary.AppendUvarint(b, uint64(len(r.groupEpoch))), r.groupEpoch...))
}

func decodeRow(stored string) *row {
	r, d := &row{}, decoder(stored)
	for _, n := range r.numbers() {
		*n = d.number()
	}
	r.recent = d.items()
	previous := uint64(0)
	for range d.length() {
		previous += d.number()
		r.recalled = append(r.recalled, previous)
	}
	r.groupEpoch = string(d.bytes(d.length()))
	return r
}

// decoder is the rest of a stored value. Past its end it gives zeros.
type decoder []byte

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(*d)
	d.bytes(max(size, 0))
	return n
}

// length reads the length of a list, each element of which takes at least a byte.
func (d *decoder) length() int {
	n := d.number()
	return int(min(n, uint64(len(*d))))
}

func (d *decoder) bytes(n int) (b []byte) {
	n = min(n, len(*d))
	b, *d = (*d)[:n], (*d)[n:]
	return b
}
