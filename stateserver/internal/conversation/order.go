package conversation

import (
	"encoding/binary"
	"strconv"
)

// The key order is a sorted set that has an inbox's direct conversations in the order of the list. A member is the last seq
// with its bits inverted, in seqBytes, and the row's field. Its score is its section, and then its time, inverted too.
const (
	seqBytes      = 5
	sectionScores = 1 << 43 // ms until the year 2248
)

// section is a part of the order. The first two are what a page leaves out unless it asks for them.
type section uint64

const (
	hiddenPinned section = iota
	hiddenUnpinned
	shownPinned
	shownUnpinned
)

func sectionOf(isHidden, isPinned bool) section {
	s := shownPinned
	if isHidden {
		s = hiddenPinned
	}
	if !isPinned {
		s++
	}
	return s
}

func (s section) score(activeAt uint64) string {
	return strconv.FormatUint(uint64(s+1)*sectionScores-1-min(activeAt, sectionScores-1), 10)
}

// unlisted reports whether the usual pages leave a direct conversation out.
func (r *row) unlisted() bool { return r.has(hidden) || r.count == 0 && !r.has(pinned) }

// place is a member of the order and its score. The zero value is no place.
type place struct{ member, score string }

// placeOf returns the place of an inbox's row. A group's has none, since its messages are elsewhere.
func placeOf(field string, r *row) place {
	if isGroupField(field) || r.count == 0 && !r.has(settings) {
		return place{}
	}
	seq := binary.BigEndian.AppendUint64(nil, ^r.lastSeq())
	return place{string(seq[8-seqBytes:]) + field, sectionOf(r.unlisted(), r.has(pinned)).score(r.activeAt)}
}

// parseMember is the reverse of placeOf, for a member.
func parseMember(member string) (field string, lastSeq uint64) {
	for _, b := range []byte(member[:seqBytes]) {
		lastSeq = lastSeq<<8 | uint64(^b)
	}
	return member[seqBytes:], lastSeq
}

// isGroupField reports whether a row of an inbox is that of a group.
func isGroupField(field string) bool { return field != "" && field[0] == '\n' }
