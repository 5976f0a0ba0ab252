package archiver

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

// The fields of the hash that StateServers share, beside sweeper, which names the one that sweeps. Anyone asks for work by giving a
// field a random value, and the sweeper copies that to the field's partner once the work is done.
const (
	needSweep, didSweep = "need", "swept"       // some stream may have something to archive that no queue lists
	needWhole, didWhole = "need_whole", "whole" // some stream may have changes that no journal lists
	// didScan is a partner of needSweep too, for a sweep that has found those streams but may have lacked the archive.
	didScan = "scanned"
	// These two keep changing for as long as some StateServer does not archive, or evicts. Any loss counts as an eviction.
	seenMixed, seenEvicting = "mixed", "evicting"
	// didReturn has seenEvicting as it was when every stream was last brought back.
	didReturn = "returned"
)

// Time is counted in this StateServer's own check-ins, so that neither other clocks nor an outage of Redis matter.
const (
	// deadAfter is for how long an archiving StateServer may be silent.
	deadAfter = int(5 * time.Second / checkInterval)
	// lateAfter is from when its silence is suspect.
	lateAfter = int(1500 * time.Millisecond / checkInterval)
	// goneAfter is for how long any other may be.
	goneAfter = int((2*lease.CheckInInterval + time.Second) / checkInterval)
	// mixedFor is for how long another StateServer's word holds that versions are mixed.
	mixedFor = int(2 * time.Second / checkInterval)
	// settledAfter is how long it takes gateways to report an older StateServer.
	settledAfter = int((state.LeaseInterval + time.Second) / checkInterval)
)

// silences counts for how many check-ins each field of a hash has kept its value.
type silences map[string]silence

type silence struct {
	value   string
	count   int
	changed bool // it has ever been seen to change
}

func (s silences) after(values map[string]string) silences {
	next := silences{}
	for field, value := range values {
		if before, known := s[field]; known && before.value == value {
			next[field] = silence{value, before.count + 1, before.changed}
		} else {
			next[field] = silence{value: value, changed: known}
		}
	}
	return next
}

// view is what a StateServer knows of the cluster.
type view struct {
	checkedIn, settled, sweeper, mixed bool
	suspect                            bool              // some other archiving StateServer may have died
	shared                             map[string]string // with this StateServer's own changes
}

// unsure reports whether some stream may have entries to archive that no queue lists.
func (v view) unsure() bool {
	return !v.checkedIn || v.suspect || v.shared[needSweep] != v.shared[didScan]
}

func (v view) wholeOwed() bool { return !v.mixed && v.shared[needWhole] != v.shared[didWhole] }

func (v view) sweepOwed() bool {
	return v.unsure() || v.shared[needSweep] != v.shared[didSweep] || v.wholeOwed()
}

func (v view) returnToken() string { return "for " + v.shared[seenEvicting] }

func (v view) allInRedis() bool { return v.checkedIn && v.shared[didReturn] == v.returnToken() }

// peers follows the other StateServers. It decides, and does no I/O. The zero value has yet to check in.
type peers struct {
	mu                 sync.Mutex
	current            view
	checkIns           int
	archivers, servers silences
	mixedSilence       silences
	metOne             bool // another archiving StateServer has been seen alive

	unsent      map[string]string // changes to the shared hash
	dead        []string
	uncertainAt time.Time
	sureAt      time.Time // when the view was last found not to be unsure, or the StateServer started
}

// unsureFor returns for how long the view has been unsure, or 0.
func (p *peers) unsureFor() time.Duration {
	unsure := p.view().unsure()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !unsure {
		p.sureAt = time.Now()
		return 0
	}
	return time.Since(p.sureAt)
}

func (p *peers) view() view {
	p.mu.Lock()
	defer p.mu.Unlock()
	v := p.current
	v.shared = map[string]string{}
	maps.Copy(v.shared, p.current.shared)
	maps.Copy(v.shared, p.unsent)
	return v
}

// request gives a shared field a new value, at the next check-in.
func (p *peers) request(field string) { p.set(field, rand.Text()) }

func (p *peers) set(field, value string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setLocked(field, value)
}

func (p *peers) setLocked(field, value string) {
	if p.unsent == nil {
		p.unsent = map[string]string{}
	}
	p.unsent[field] = value
}

// outgoing returns what the next check-in is to write.
func (p *peers) outgoing() (dead []string, changes map[string]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.dead), maps.Clone(p.unsent)
}

// report is the reply to a check-in.
type report struct {
	archivers, shared, servers map[string]string
	sent                       map[string]string // the changes that it has written
	olderPeers                 bool
}

// observe takes note of a check-in by the StateServer self.
func (p *peers) observe(self string, r report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.unsent, func(field, value string) bool { return r.sent[field] == value })
	delete(r.archivers, self)
	first, suspect := p.checkIns == 0, false
	p.checkIns, p.archivers, p.servers, p.dead = p.checkIns+1, p.archivers.after(r.archivers), p.servers.after(r.servers), nil

	for id, s := range p.archivers {
		p.metOne, suspect = p.metOne || s.changed, suspect || !s.changed || s.count >= lateAfter
		if s.count >= deadAfter {
			p.dead = append(p.dead, id)
		}
	}
	if first && len(p.archivers) == 0 || len(p.dead) > 0 {
		p.setLocked(needSweep, rand.Text())
		// If nobody has been archiving, anything may have happened to Redis meanwhile.
		if !p.metOne && len(p.dead) == len(p.archivers) {
			p.setLocked(needWhole, rand.Text())
		}
	}

	mixed := r.olderPeers
	for id, s := range p.servers {
		mixed = mixed || !strings.HasSuffix(id, IDSuffix) && s.count < goneAfter
	}
	if mixed {
		p.setLocked(seenMixed, rand.Text())
		p.setLocked(needWhole, rand.Text())
	}
	if first {
		p.mixedSilence = silences{seenMixed: {value: r.shared[seenMixed], count: mixedFor}}
	}
	p.mixedSilence = p.mixedSilence.after(map[string]string{seenMixed: r.shared[seenMixed]})
	p.current = view{
		checkedIn: true, settled: p.checkIns > settledAfter, sweeper: r.shared["sweeper"] == self, suspect: suspect, shared: r.shared,
		mixed: mixed || r.shared[seenMixed] != "" && p.mixedSilence[seenMixed].count < mixedFor,
	}
}

func (a *Archiver) checkIn(ctx context.Context) {
	// A write whose caller gave up may have happened after its stream was copied.
	if at := a.server.UncertainAt(); at.After(a.peers.uncertainAt) && time.Since(at) > flushTimeout {
		a.peers.uncertainAt = at
		a.peers.request(needSweep)
	}
	if a.queue.takeOverflow() {
		a.peers.request(needSweep)
	}
	if a.policy.EvictAfter > 0 {
		a.peers.request(seenEvicting)
	}
	dead, changes := a.peers.outgoing()
	if r, err := a.runCheckIn(ctx, dead, changes); err == nil { // redisx logs a failure.
		a.peers.observe(a.server.ID, report{hashOf(r, 0), hashOf(r, 1), hashOf(r, 2), changes, a.server.OlderPeers()})
	}
	a.peers.unsureFor() // This notes the time at which it was last sure.
}

// checkOut tells the others that this StateServer has gone. If it cannot, they take it for dead, which only costs a sweep.
func (a *Archiver) checkOut(ctx context.Context) {
	if a.queue.size() > 0 || a.queue.overflowed() || a.server.UncertainAt().After(a.peers.uncertainAt) {
		a.peers.request(needSweep)
	}
	_, changes := a.peers.outgoing()
	_, _ = a.runCheckIn(ctx, []string{a.server.ID}, changes)
}

func (a *Archiver) runCheckIn(ctx context.Context, gone []string, changes map[string]string) (redisx.Reply, error) {
	args := []any{a.server.ID, rand.Text(), len(gone)}
	for _, id := range gone {
		args = append(args, id)
	}
	for field, value := range changes {
		args = append(args, field, value)
	}
	return a.scripts.checkIn.Run(ctx, a.stores.DB.Keys(lease.Servers, "archivers", "sweeps", lease.Servers), args...)
}

// hashOf reads the fields and values of element i of a reply.
func hashOf(r redisx.Reply, i int) map[string]string {
	hash := map[string]string{}
	for pair := range slices.Chunk(r.Strings(i), 2) {
		hash[pair[0]] = pair[1]
	}
	return hash
}
