package tls13

import (
	"crypto/tls"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast-im/holdfast/internal/clusterkey"
)

const (
	// ticketPeriod is for how long one key seals session tickets. They are accepted for one period more.
	ticketPeriod = 24 * time.Hour
	// yieldInterval is how often handshakes let other threads run. In a flood theirs never sleeps, and the kernel would
	// keep a loop's waiting. Yielding for each would pass logins on one by one, which costs a fifth more.
	yieldInterval = 2 * time.Millisecond
)

// Server is what all handshakes of a gateway share.
type Server struct {
	config atomic.Pointer[tls.Config]
	// These are what config was made from. Only Configure uses them.
	certificate *tls.Certificate
	ticketKeys  [][32]byte

	pending atomic.Int32
	max     int32
	// working has an element for each handshake that is using a processor. Half of them are left to the loops.
	working chan struct{}
	yields  rate.Sometimes
}

// NewServer returns a server that has at most maxPending handshakes under way. It must be configured before the first.
func NewServer(maxPending int) *Server {
	return &Server{
		max: int32(maxPending), working: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)), yields: rate.Sometimes{Interval: yieldInterval},
	}
}

// Configure sets the certificate of the handshakes that start from now on. One goroutine must call it again and
// again, as the ticket keys change with the cluster key and the date.
func (s *Server) Configure(certificate *tls.Certificate, keys *clusterkey.Keyring, now time.Time) {
	// crypto/tls takes ticket keys by value, which a dump of the stacks would show. So it is given them only for a change.
	tickets := ticketKeys(keys, now)
	if certificate == s.certificate && slices.Equal(tickets, s.ticketKeys) {
		return
	}
	s.certificate, s.ticketKeys = certificate, tickets
	config := &tls.Config{
		Certificates: []tls.Certificate{*certificate}, MinVersion: tls.VersionTLS13, MaxVersion: tls.VersionTLS13,
		NextProtos: []string{"http/1.1"}, DynamicRecordSizingDisabled: true,
	}
	config.SetSessionTicketKeys(tickets)
	s.config.Store(config)
}

// ticketKeys returns the key that seals tickets, and then the others that open them. They come from the cluster key
// and the date, so that a client resumes on any gateway. The next period's is for gateways whose clocks are ahead.
func ticketKeys(keys *clusterkey.Keyring, now time.Time) (all [][32]byte) {
	period := now.Unix() / int64(ticketPeriod/time.Second)
	for _, p := range []int64{period, period - 1, period + 1} {
		for _, key := range keys.Derive(fmt.Sprint("session tickets ", p)) {
			all = append(all, [32]byte(key))
		}
	}
	return all
}

// Pending returns the number of handshakes under way.
func (s *Server) Pending() int { return int(s.pending.Load()) }

// Crowded reports whether three quarters of the handshakes that may be under way are.
func (s *Server) Crowded() bool { return s.pending.Load() >= s.max-s.max/4 }
