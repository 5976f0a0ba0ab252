package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const (
	// A trial begins every trialInterval, unless maxTrials are still deciding. It makes each of its decisions after up to
	// decisionPause.
	trialInterval, maxTrials, decisionPause = 2 * tick, 64, 6 * time.Second
	// A probe begins every probeInterval, unless maxProbes are under way. Three in four go to one of the recentTrials,
	// whose decisions a rewind can undo.
	probeInterval, maxProbes, recentTrials = tick / 3, 16, 40
	// probeTimeout bounds a probe that is made during the faults, and callTimeout any call to the backend API.
	probeTimeout, callTimeout = 3 * time.Second, 20 * time.Second
	// A decision that takes longer than doubtAfter may have been repeated by a gateway.
	doubtAfter = time.Second
)

// A prober takes rights away and gives them back, and keeps trying to use them. The record's mutex guards it.
type prober struct {
	*archiveRecord
	rand   *rand.Rand
	made   int
	trials []*trial // those that have been set up
}

func newProber(record *archiveRecord) *prober {
	return &prober{archiveRecord: record, rand: rand.New(rand.NewPCG(*seed, 2))}
}

func (p *prober) intN(n int) (i int) {
	p.locked(func() { i = p.rand.IntN(n) })
	return i
}

func (p *prober) all() (trials []*trial) {
	p.locked(func() { trials = slices.Clip(p.trials) })
	return trials
}

// start begins trials and probes at a steady pace. stop ends that, and waits for the decisions that are under way.
func (p *prober) start() (stop func()) {
	ctx, cancel := context.WithCancel(p.top.t.Context())
	starting, stopStarting := context.WithCancel(ctx)
	var running sync.WaitGroup
	p.top.t.Cleanup(running.Wait)
	running.Go(func() {
		slots := make(chan struct{}, maxTrials)
		for kind := 0; testenv.Sleep(starting, trialInterval); kind++ {
			if len(slots) == maxTrials {
				continue
			}
			slots <- struct{}{}
			running.Go(func() {
				defer func() { <-slots }()
				t := p.newTrial(kind)
				if !p.setUp(ctx, t) {
					return
				}
				for range 1 + p.intN(3) {
					if testenv.Sleep(starting, time.Duration(p.intN(int(decisionPause)))) {
						p.reverse(ctx, t)
					}
				}
			})
		}
	})
	running.Go(func() {
		for slots := make(chan struct{}, maxProbes); testenv.Sleep(starting, probeInterval); {
			trials := p.all()
			if p.intN(4) > 0 {
				trials = trials[max(0, len(trials)-recentTrials):]
			}
			if len(trials) == 0 || len(slots) == maxProbes {
				continue
			}
			t := trials[p.intN(len(trials))]
			slots <- struct{}{}
			running.Go(func() {
				p.probeOnce(ctx, t, t.uses[p.intN(len(t.uses))])
				<-slots
			})
		}
	})

	return func() {
		p.top.t.Helper()
		defer cancel()
		stopStarting()
		giveUp := time.AfterFunc(settleLimit, cancel)
		if running.Wait(); !giveUp.Stop() {
			p.top.t.Errorf("a trial's command still fails after %v", settleLimit)
		}
	}
}

// newTrial makes a trial of one of the kinds in turn.
func (p *prober) newTrial(kind int) *trial {
	var user string
	p.locked(func() { p.made, user = p.made+1, fmt.Sprint(trialPrefix, p.made) })
	return trialKinds[kind%len(trialKinds)](p, user, user+"-peer")
}

// setUp makes a trial ready for decisions and probes. It reports false if Redis lost the first steps before the last.
func (p *prober) setUp(ctx context.Context, t *trial) bool {
	for _, step := range t.setUp {
		if p.repeat(ctx, fmt.Sprintf("setting up %v", t.right), step) == 0 {
			return false
		}
	}
	p.locked(func() { p.trials = append(p.trials, t) })
	return true
}

// reverse takes a trial's right away, or gives it back if it is taken and can be given.
func (p *prober) reverse(ctx context.Context, t *trial) {
	ways := t.take
	if t.taken {
		ways = t.give
	}
	if len(ways) > 0 {
		t.taken = !t.taken
		p.decide(ctx, t.right, !t.taken, func(ctx context.Context) error { return ways[p.intN(len(ways))](ctx) })
	}
}

// decide records a decision, and repeats it until it is acknowledged or refused.
func (p *prober) decide(ctx context.Context, right check.Right, grants bool, attempt func(context.Context) error) {
	d := check.Decision{Right: right, Grants: grants, Asked: p.top.now()}
	d.Acked = p.repeat(ctx, fmt.Sprintf("deciding on %v", right), attempt)
	p.locked(func() { p.Decisions = append(p.Decisions, d) })
}

// repeat makes attempts until one is acknowledged, and returns when that was. It returns 0 after a refusal, as when
// Redis has lost the group or the message, or if ctx ends.
//
// An attempt that failed may still take effect later, and would then undo the next decision. So unless the first was
// answered promptly, it returns only once no fault can be holding one back.
func (p *prober) repeat(ctx context.Context, what string, attempt step) (acked time.Duration) {
	for began, failed := p.top.now(), false; ctx.Err() == nil; failed = true {
		err := attempt(ctx)
		if err == nil {
			acked = p.top.now()
		} else if !isRefusal(err) && status.Code(err) != codes.FailedPrecondition {
			p.noteFailure(what, err)
			testenv.Sleep(ctx, tick)
			continue
		}
		if failed || p.top.now()-began > doubtAfter {
			p.awaitCalm(ctx)
		}
		break
	}
	return acked
}

func isRefusal(err error) bool {
	return status.Code(err) == codes.PermissionDenied || status.Code(err) == codes.NotFound
}

// probe tries to use a right, and records the answer. It fails if it gets no clear one.
func (p *prober) probe(ctx context.Context, t *trial, u use, final bool) error {
	asked, err := p.top.now(), u.try(ctx)
	if err != nil && !isRefusal(err) {
		p.noteFailure(fmt.Sprintf("%s for %v", u.name, t.right), err)
		return err
	}
	probe := check.Probe{Right: t.right, Span: check.Span{From: asked, To: p.top.now()}, By: u.name, Allowed: err == nil, Final: final}
	p.locked(func() { p.Probes = append(p.Probes, probe) })
	return nil
}

// probeOnce gives a probe up if a fault holds it back.
func (p *prober) probeOnce(ctx context.Context, t *trial, u use) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_ = p.probe(ctx, t, u, false)
}

// probeAll gets an answer to every use of every trial.
func (p *prober) probeAll(trials []*trial, final bool) {
	p.top.t.Helper()
	p.eachTrial("probes to be answered", trials, func(ctx context.Context, t *trial) {
		for _, u := range t.uses {
			for p.probe(ctx, t, u, final) != nil && testenv.Sleep(ctx, tick) {
			}
		}
	})
}

// eachTrial calls do for maxProbes trials at a time. The test ends if one call takes longer than settleLimit.
func (p *prober) eachTrial(what string, trials []*trial, do func(context.Context, *trial)) {
	p.top.t.Helper()
	ctx, giveUp := context.WithCancelCause(p.top.t.Context())
	defer giveUp(nil)
	var running sync.WaitGroup
	slots := make(chan struct{}, maxProbes)
	for _, t := range trials {
		slots <- struct{}{}
		running.Go(func() {
			defer time.AfterFunc(settleLimit, func() { giveUp(fmt.Errorf("%v is stuck", t.right)) }).Stop()
			do(ctx, t)
			<-slots
		})
	}
	if running.Wait(); ctx.Err() != nil {
		p.top.t.Fatalf("gave up waiting for %s: %v", what, context.Cause(ctx))
	}
}

// decideEachKind sets up trials, calls between, and then makes one decision in each: every way of taking a right away,
// and every way of giving one back. Nothing may be broken meanwhile.
func (p *prober) decideEachKind(between func()) (trials []*trial) {
	p.top.t.Helper()
	for kind := range 2 * len(trialKinds) {
		trials = append(trials, p.newTrial(kind))
	}
	p.eachTrial("trials to be set up, and their uses allowed", trials, func(ctx context.Context, t *trial) {
		if !p.setUp(ctx, t) {
			p.top.t.Errorf("%v could not be set up", t.right)
			return
		}
		// A use that is refused even now would prove nothing later.
		for _, u := range t.uses {
			for u.try(ctx) != nil && testenv.Sleep(ctx, tick) {
			}
		}
		if slices.Index(trials, t) >= len(trialKinds) && t.give != nil {
			p.reverse(ctx, t)
		}
	})
	between()
	p.eachTrial("decisions to be acknowledged", trials, p.reverse)
	return trials
}

// A backendMethod is a method expression such as backend.BackendClient.Kick.
type backendMethod[Request, Response any] = func(backend.BackendClient, context.Context, Request, ...grpc.CallOption) (Response, error)

func callAny[Request, Response any](ctx context.Context, p *prober, method backendMethod[Request, Response], request Request) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return method(p.top.anyAPI(), ctx, request)
}

// command logs a user in on a new connection to the stable gateway, and runs one command, unless that is the login. A
// reply with a code is returned as a status.
func (p *prober) command(ctx context.Context, user string, kind protocol.CommandType, data proto.Message) (*protocol.Command, error) {
	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	socket, err := load.Dial(ctx, "ws://"+p.top.stable.Addr, netip.Addr{}, load.Config{Timeout: settleLimit})
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, socket.Close)()

	login := &protocol.LoginCommand{Token: p.top.cluster.Token(user), Features: []string{protocol.FeatureConversations}}
	reply, err := exchange(socket, protocol.CommandType_LOGIN, login)
	switch {
	case kind == protocol.CommandType_LOGIN:
		return reply, err
	case isRefusal(err):
		return nil, status.Error(codes.Internal, fmt.Sprint("a user who was never banned cannot log in: ", err))
	case err != nil:
		return nil, err
	}
	return exchange(socket, kind, data)
}

// exchange writes a command, and reads past deliveries to its reply.
func exchange(socket *load.Socket, kind protocol.CommandType, data proto.Message) (*protocol.Command, error) {
	if err := socket.Write(appendCommand(nil, kind, data, uint32(kind))); err != nil {
		return nil, err
	}
	for {
		payload, err := socket.Read()
		if err != nil {
			return nil, err
		}
		reply := new(protocol.Command)
		if err := proto.Unmarshal(payload, reply); err != nil {
			return nil, status.Error(codes.Internal, fmt.Sprint("a frame that is no Command: ", err))
		}
		if reply.GetRequestId() == uint32(kind) {
			return reply, status.Error(codes.Code(reply.GetCode()), reply.GetMsg())
		}
	}
}
