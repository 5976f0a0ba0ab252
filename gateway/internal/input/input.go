// Package input cuts the bytes that a client sends into WebSocket frames, no faster than its command rate.
// It does no I/O. A client that sends whole frames needs no buffer, because they are parsed where they were read.
// A Parser and its Readers are for one goroutine, but any may call Parser.Unfinished.
package input

import (
	"bytes"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
	"github.com/holdfast-im/holdfast/gateway/internal/wire"
)

const (
	// burst is for how long a quiet client can save up its command rate.
	burst = 2 * time.Second
	// fragmentsPerCommand is how many fragments count as one command against the rate.
	fragmentsPerCommand = 16
)

// Parser is what the Readers of one loop share.
type Parser struct {
	Clock   *clock.Clock
	Decoder wire.Decoder
	Rate    int // frames a second from each client; 0: any

	unfinished atomic.Int64
}

// Unfinished returns the memory that its Readers hold for input that is not yet a command.
func (p *Parser) Unfinished() int64 { return p.unfinished.Load() }

// Reader is one client's input. New bytes are given to Add and taken with Skip and Next, and then Retain must
// be called. The zero value is empty.
type Reader struct {
	unparsed  []byte
	fragments wire.Partial

	nextFrameAt  time.Duration // when the rate allows the next frame
	unfinishedAt time.Duration // when the unfinished input began
	unfinished   int32         // this Reader's part of Parser.unfinished
	borrowed     bool          // unparsed lies in a larger buffer, which Retain must let go of
	heldBack     bool          // unparsed may have whole frames, which Next has not been allowed to take
}

// Add appends newly read bytes, which it only borrows until Retain.
func (r *Reader) Add(fresh []byte) {
	if len(r.unparsed) == 0 {
		r.unparsed, r.borrowed = fresh, true
	} else {
		r.unparsed = append(r.unparsed, fresh...)
	}
}

// Unparsed returns the bytes that have not been taken.
func (r *Reader) Unparsed() []byte { return r.unparsed }

// Skip takes n bytes that are not frames, such as a handshake.
func (r *Reader) Skip(n int) {
	if n > 0 {
		r.unparsed, r.borrowed = r.unparsed[n:], true
	}
}

// Next takes the next frame, whose messages must be of type op. It returns a frame of kind wire.Incomplete if
// there is none, if the rate does not allow it yet, or if the caller has no room for it.
func (r *Reader) Next(p *Parser, op ws.OpCode, room bool) (wire.Frame, *wire.Violation) {
	now := p.Clock.Now
	if r.heldBack = len(r.unparsed) > 0 && (!room || !r.RateAllows(now)); r.heldBack || len(r.unparsed) == 0 {
		return wire.Frame{}, nil
	}
	frame, n, violation := p.Decoder.Next(r.unparsed, op, &r.fragments)
	if frame.Kind == wire.Incomplete {
		return frame, violation
	}
	r.Skip(n)
	if p.Rate > 0 {
		cost := time.Second / time.Duration(p.Rate)
		if frame.Kind == wire.Fragment {
			cost /= fragmentsPerCommand
		}
		r.nextFrameAt = max(r.nextFrameAt, now-burst) + cost
	}
	if frame.Kind == wire.Message {
		r.unfinishedAt = now // Whatever is left belongs to the next message.
	}
	return frame, nil
}

// Charge counts the frame that Next has just returned as so many further commands.
func (r *Reader) Charge(p *Parser, commands int) {
	if p.Rate > 0 {
		r.nextFrameAt += time.Duration(commands) * time.Second / time.Duration(p.Rate)
	}
}

// Retain copies the bytes that were not taken, and counts the memory that the Reader and its transport hold as
// unfinished input. With queueFull, frames that are held back do not count: they wait only for the StateServers, whose
// outage must not get their senders closed.
func (r *Reader) Retain(p *Parser, queueFull bool, transportBytes int) {
	if len(r.unparsed) == 0 {
		r.unparsed = nil
	} else if r.borrowed {
		r.unparsed = bytes.Clone(r.unparsed)
	}
	r.borrowed = false

	held := int32(cap(r.fragments.Payload))
	if !r.heldBack || !queueFull {
		held += int32(cap(r.unparsed) + transportBytes)
	}
	if r.unfinished == 0 {
		r.unfinishedAt = p.Clock.Now
	}
	if held != r.unfinished {
		p.unfinished.Add(int64(held - r.unfinished))
		r.unfinished = held
	}
}

// Discard drops all input.
func (r *Reader) Discard(p *Parser) {
	p.unfinished.Add(-int64(r.unfinished))
	*r = Reader{}
}

// Start gives a client that has finished its handshake the full burst of its rate.
func (r *Reader) Start(now time.Duration) { r.nextFrameAt = now - burst }

// HeldBack reports whether whole frames may be waiting, so that Next should be called before more is read.
func (r *Reader) HeldBack() bool { return r.heldBack }

// RateAllows reports whether the client's rate allows another frame now.
func (r *Reader) RateAllows(now time.Duration) bool { return r.nextFrameAt <= now }

// NextFrameAt returns when the rate allows the next frame.
func (r *Reader) NextFrameAt() time.Duration { return r.nextFrameAt }

// ByteSeconds is the unfinished input's size times its age. It ranks stalled messages above a larger one
// that is still arriving.
func (r *Reader) ByteSeconds(now time.Duration) float64 {
	return float64(r.unfinished) * (now - r.unfinishedAt + clock.Step).Seconds()
}

// StallDetail returns a remark for the close frame of a timeout, if the client has stopped in the middle of something.
func (r *Reader) StallDetail() string {
	switch {
	case len(r.unparsed) > 0 && !r.heldBack:
		return ": a frame stopped halfway"
	case r.fragments.Started:
		return ": a fragmented message stopped halfway"
	default:
		return ""
	}
}

// Save adds the input to the state of a handover.
func (r *Reader) Save(saved *state.SavedConnection) {
	saved.Unparsed, saved.Fragmented, saved.Fragments = r.unparsed, r.fragments.Started, r.fragments.Payload
}

// Restore is the reverse of Save. Retain must follow it.
func (r *Reader) Restore(saved *state.SavedConnection, now time.Duration) {
	r.unparsed, r.heldBack = saved.GetUnparsed(), saved.GetUpgraded() && len(saved.GetUnparsed()) > 0
	r.fragments = wire.Partial{Started: saved.GetFragmented(), Payload: saved.GetFragments()}
	r.Start(now)
}
