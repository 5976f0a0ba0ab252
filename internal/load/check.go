package load

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
	"time"
)

// MinSize is the size in bytes of the smallest message: a stamp, in hex.
const MinSize = 32

// A stamp identifies a message, and is all that its content holds.
type stamp struct {
	flow, number uint32        // numbers start from 0 in each flow
	due          time.Duration // on the generator's clock
}

// put fills content with the stamp, repeated, so that no part of one message can pass for part of another.
func (s stamp) put(content []byte) {
	var raw [MinSize / 2]byte
	binary.BigEndian.PutUint32(raw[0:], s.flow)
	binary.BigEndian.PutUint32(raw[4:], s.number)
	binary.BigEndian.PutUint64(raw[8:], uint64(s.due))
	for n := hex.Encode(content, raw[:]); n < len(content); {
		n += copy(content[n:], content[:n])
	}
}

// readStamp fails unless content is a stamp, repeated to the given size.
func readStamp(content []byte, size int) (stamp, bool) {
	if len(content) != size || !bytes.Equal(content[MinSize:], content[:size-MinSize]) {
		return stamp{}, false
	}
	var raw [MinSize / 2]byte
	_, err := hex.Decode(raw[:], content[:MinSize])
	return stamp{
		flow:   binary.BigEndian.Uint32(raw[0:]),
		number: binary.BigEndian.Uint32(raw[4:]),
		due:    time.Duration(binary.BigEndian.Uint64(raw[8:])),
	}, err == nil
}

// A verdict says how a message relates to those of its flow that came before it.
type verdict int

const (
	fresh    verdict = iota // no later message of its flow came before it
	late                    // new, but overtaken
	repeated                // seen before
)

// A tracker follows one flow at one receiver.
type tracker struct {
	next    uint32              // one more than the highest number seen
	skipped map[uint32]struct{} // unseen numbers below next: late or lost
}

func (t *tracker) see(number uint32) verdict {
	if number < t.next {
		if _, ok := t.skipped[number]; !ok {
			return repeated
		}
		delete(t.skipped, number)
		return late
	}
	for ; t.next < number; t.next++ {
		if t.skipped == nil {
			t.skipped = map[uint32]struct{}{}
		}
		t.skipped[t.next] = struct{}{}
	}
	t.next++
	return fresh
}

func (t *tracker) seen() int64 { return int64(t.next) - int64(len(t.skipped)) }

// Faults counts the ways in which the server broke its guarantees. Any one fails a run.
type Faults struct {
	// Lost is deliveries, and Unacknowledged is replies, that did not come in time.
	Lost           int64 `json:"lost"`
	Unacknowledged int64 `json:"unacknowledged"`
	Repeated       int64 `json:"repeated"`
	Reordered      int64 `json:"reordered"`
	// Corrupt is deliveries that were not sent to their receiver as they arrived.
	Corrupt int64 `json:"corrupt"`
	// Discontinuities is jumps in the server's own numbering of a stream.
	Discontinuities int64 `json:"discontinuities"`
	// Dropped is connections that ended without being told to.
	Dropped int64 `json:"dropped"`
}

// Err lists the faults, and is nil if there are none.
func (f Faults) Err() error {
	var found []string
	note := func(what string, count int64) {
		if count != 0 {
			found = append(found, fmt.Sprint(what, " ", count))
		}
	}
	note("lost", f.Lost)
	note("unacknowledged", f.Unacknowledged)
	note("repeated", f.Repeated)
	note("reordered", f.Reordered)
	note("corrupt", f.Corrupt)
	note("discontinuities", f.Discontinuities)
	note("dropped", f.Dropped)
	if found == nil {
		return nil
	}
	return fmt.Errorf("the check failed: %s", strings.Join(found, ", "))
}
