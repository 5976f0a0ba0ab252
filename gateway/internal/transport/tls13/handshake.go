package tls13

import (
	"bytes"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/gateway/internal/record"
)

const (
	// maxHandshakeBytes bounds all that a client sends in its handshake. A browser sends about 2 kB.
	maxHandshakeBytes = 32 << 10
	// maxTurnWait bounds the wait for a processor. Without it, a long queue would serve each client just as its time ran out.
	maxTurnWait = 5 * time.Second
)

// OverloadAlert is for a client whose handshake is Overloaded: an unencrypted, fatal internal_error.
var OverloadAlert = []byte{21, 3, 3, 0, 2, 2, 80}

var errTooLarge = errors.New("the TLS handshake is over 32 KiB")

// Result is how a client's attempt at TLS has ended, as a metric's label.
type Result string

// The results. A Step has one of the first six.
const (
	Full       Result = "full"
	Resumed    Result = "resumed"
	OldVersion Result = "old_version" // the client does not offer TLS 1.3
	Rejected   Result = "rejected"    // the client has sent an alert, most often about the certificate
	Failed     Result = "failed"
	Overloaded Result = "overloaded"
	Abandoned  Result = "abandoned" // the connection ended first
	Plain      Result = "plain"     // the client has not tried TLS
)

// Results is all of them.
var Results = []Result{Full, Resumed, OldVersion, Rejected, Failed, Abandoned, Overloaded, Plain}

// Step is what a handshake has made of its input.
type Step struct {
	Used   int    // bytes of the input. The rest is for the next step, or else for the stream
	Output []byte // for the client
	Result Result // empty while it needs more input
	// With any Result but Overloaded comes the connection's state, without its buffers, or the cause of the failure.
	TLS *state.SavedTLS
	Err error
}

// Handshake is one client's handshake, as its loop sees it.
type Handshake struct {
	server *Server
	input  chan []byte
	ended  chan struct{}
	busy   bool
}

// Ready reports whether input is enough for a step.
func Ready(input []byte) bool { return record.Next(input) > 0 }

// Start begins a handshake, or returns nil if too many are under way. The caller must End it. post has the caller's
// goroutine run a function, and stepped is run that way after each Feed, unless the handshake has been ended.
func (s *Server) Start(post func(func()) bool, stepped func(Step)) *Handshake {
	if s.pending.Add(1) > s.max {
		s.pending.Add(-1)
		return nil
	}
	h := &Handshake{server: s, input: make(chan []byte, 1), ended: make(chan struct{})}
	p := &pipe{server: s, feed: h.input, ended: h.ended, report: func(step Step) {
		post(func() {
			if h.busy {
				h.busy = false
				stepped(step)
			}
		})
	}}
	go p.run(s.config.Load())
	return h
}

// Busy reports whether a step is being worked out.
func (h *Handshake) Busy() bool { return h.busy }

// Feed has a step worked out from a copy of input. The handshake must be neither busy nor over.
func (h *Handshake) Feed(input []byte) {
	h.busy = true
	h.input <- bytes.Clone(input)
}

// End stops the handshake if it is not over, and makes room for another.
func (h *Handshake) End() {
	h.busy = false
	close(h.ended)
	h.server.pending.Add(-1)
}

// pipe is the net.Conn over which crypto/tls does a handshake. Only that goroutine uses it.
type pipe struct {
	net.Conn // nil: a handshake only reads and writes

	server *Server
	feed   <-chan []byte
	ended  <-chan struct{}
	report func(Step)

	isWorking  bool   // it has an element in server.working
	overloaded bool   // it has waited too long for one
	input      []byte // the records of this step that crypto/tls has not begun
	record     []byte // the rest of the one that it has
	read       int    // bytes, in all steps
	step       Step
	written    []byte // in all steps
	secrets    keyLog
}

func (p *pipe) run(shared *tls.Config) {
	if p.awaitInput() {
		p.handshake(shared)
	}
	if p.overloaded {
		p.step = Step{Result: Overloaded}
	}
	p.endStep()
}

// handshake sets the result of the last step.
func (p *pipe) handshake(shared *tls.Config) {
	oldVersion := false
	config := shared.Clone()
	config.KeyLogWriter = &p.secrets
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		oldVersion = !slices.Contains(hello.SupportedVersions, tls.VersionTLS13)
		return nil, nil
	}

	// conn is never closed or used again, for it would seal an alert with a nonce that is ours now.
	conn := tls.Server(p, config)
	err := conn.Handshake()
	remote, _ := errors.AsType[*net.OpError](err)
	switch negotiated := conn.ConnectionState(); {
	case err == nil:
		p.step.TLS = savedOf(record.AfterHandshake(negotiated.CipherSuite, p.secrets.client, p.secrets.server, p.written))
		if p.step.Result = Full; negotiated.DidResume {
			p.step.Result = Resumed
		}
	case oldVersion:
		p.step.Result = OldVersion
	case remote != nil && remote.Op == "remote error":
		p.step.Result = Rejected
	default:
		p.step.Result = Failed
	}
	p.step.Err = err
}

// awaitInput begins a step, or reports false if the handshake is over. It waits for a turn at the processor,
// unless the secrets are known: all that is left then is to check the client's Finished.
func (p *pipe) awaitInput() bool {
	select {
	case p.input = <-p.feed:
	case <-p.ended:
		return false
	}
	if p.secrets.server != nil {
		return true
	}
	select {
	case p.server.working <- struct{}{}:
		p.isWorking = true
		p.server.yields.Do(poll.Yield)
	case <-time.After(maxTurnWait):
		p.overloaded = true
	case <-p.ended:
	}
	return p.isWorking
}

func (p *pipe) endStep() {
	if p.isWorking {
		<-p.server.working
	}
	p.report(p.step)
	p.isWorking, p.step = false, Step{}
}

// Read gives no more than one record. crypto/tls would read ahead, and keep application data that follows the handshake.
func (p *pipe) Read(buf []byte) (int, error) {
	for len(p.record) == 0 {
		size := record.Next(p.input)
		if p.read += size; p.read > maxHandshakeBytes {
			return 0, errTooLarge
		}
		p.record, p.input, p.step.Used = p.input[:size], p.input[size:], p.step.Used+size
		if size == 0 {
			if p.endStep(); !p.awaitInput() {
				return 0, net.ErrClosed
			}
		}
	}
	n := copy(buf, p.record)
	p.record = p.record[n:]
	return n, nil
}

func (p *pipe) Write(buf []byte) (int, error) {
	p.step.Output, p.written = append(p.step.Output, buf...), append(p.written, buf...)
	return len(buf), nil
}

// keyLog takes the two traffic secrets from the lines of a key log, which is the only way that crypto/tls gives them.
type keyLog struct{ client, server []byte }

func (k *keyLog) Write(line []byte) (_ int, err error) {
	switch words := bytes.Fields(line); string(words[0]) {
	case "CLIENT_TRAFFIC_SECRET_0":
		k.client, err = hex.AppendDecode(nil, words[2])
	case "SERVER_TRAFFIC_SECRET_0":
		k.server, err = hex.AppendDecode(nil, words[2])
	}
	return len(line), err
}
