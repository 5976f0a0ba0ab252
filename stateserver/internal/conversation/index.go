package conversation

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// A conversation's index lists its messages, so that reading a page of them never scans the log. The newest items are in
// the row. Older ones are members of the key index, chunkItems to a member: the row's field, a newline, the last seq with its
// bits inverted in 16 hex digits, and the items. So each conversation's chunks sort together, newest first.
const chunkItems = 32

// item is a message in an index.
type item struct {
	seq uint64
	own bool // the inbox's user sent it
	fingerprint
}

// fingerprint finds the candidates for a message, in either inbox, without reading any. Its upper 20 bits are from the
// sender and uuid, and the lower 12 from the time.
type fingerprint uint32

const timeBits = 12

func fingerprintOf(m *protocol.MessageCommand) fingerprint {
	return refFingerprint(m.GetSenderId(), m.GetUuid()) | fingerprint(m.GetSentAt())%(1<<timeBits)
}

// refFingerprint returns a fingerprint without its time.
func refFingerprint(sender, uuid string) fingerprint {
	return fingerprint(crc32.ChecksumIEEE([]byte(sender + "\n" + uuid))).withoutTime()
}

func (f fingerprint) withoutTime() fingerprint { return f >> timeBits << timeBits }

// appendItems adds the stored form of items: their number, and for each a varint of its distance from the one before, doubled
// and plus 1 if it is own, and its fingerprint.
func appendItems(b []byte, items []item) []byte {
	b = binary.AppendUvarint(b, uint64(len(items)))
	previous := uint64(0)
	for _, it := range items {
		n := (it.seq - previous) << 1
		if previous = it.seq; it.own {
			n++
		}
		b = binary.BigEndian.AppendUint32(binary.AppendUvarint(b, n), uint32(it.fingerprint))
	}
	return b
}

func (d *decoder) items() []item {
	items := make([]item, d.length())
	previous := uint64(0)
	for i := range items {
		n := d.number()
		previous += n >> 1
		var sum [4]byte
		copy(sum[:], d.bytes(len(sum)))
		items[i] = item{seq: previous, own: n&1 == 1, fingerprint: fingerprint(binary.BigEndian.Uint32(sum[:]))}
	}
	return items
}

func chunkPrefix(field string, lastSeq uint64) string {
	return fmt.Sprintf("%s\n%016x", field, ^lastSeq)
}

func encodeChunk(field string, items []item) []byte {
	return appendItems([]byte(chunkPrefix(field, items[len(items)-1].seq)), items)
}

func decodeChunk(field, member string) []item {
	d := decoder(member)
	d.bytes(len(chunkPrefix(field, 0)))
	return d.items()
}

// chunksUpTo returns the ends of the range of a conversation's chunks that have no item above a seq.
func chunksUpTo(field string, seq uint64) (from, to string) {
	return "[" + chunkPrefix(field, seq), "(" + field + "\v"
}

// index is the newest items of a conversation, oldest first.
type index struct {
	items   []item
	earlier uint64 // how many messages come before them
}

// upTo returns how many of the items are at or below a seq.
func (x index) upTo(seq uint64) int {
	i, found := slices.BinarySearchFunc(x.items, seq, func(it item, seq uint64) int { return cmp.Compare(it.seq, seq) })
	if found {
		i++
	}
	return i
}

// reaches reports whether no message above a seq is missing from the items.
func (x index) reaches(seq uint64) bool { return x.earlier == 0 || x.items[0].seq <= seq }

func (x index) has(matches func(item) bool) bool { return slices.ContainsFunc(x.items, matches) }

// markAt returns the mark of a user who has read up to a seq that the index reaches.
func (x index) markAt(seq uint64) mark {
	return mark{read: seq, start: seq, count: x.earlier + uint64(x.upTo(seq))}
}

// newest returns the newest item that matches.
func (x index) newest(matches func(item) bool) (item, bool) {
	for _, it := range slices.Backward(x.items) {
		if matches(it) {
			return it, true
		}
	}
	return item{}, false
}
