package controllers

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/controllers/internal/probe"
	"github.com/holdfast-im/holdfast/controllers/internal/trial"
)

// A pass acts on the trials that it has read from the status, and advances them last. So no step is taken for a verdict
// that a restarted operator would not know of.

// podsCompared is how many old pods' counters a new pod's are compared with.
const podsCompared = 4

func soaking(t *v1alpha1.Trial) bool { return t != nil && t.Phase == v1alpha1.TrialSoaking }
func failed(t *v1alpha1.Trial) bool  { return t != nil && t.Phase == v1alpha1.TrialFailed }

// openTrial puts a tier's revision on trial, unless it needs none. possible means that there is a good one to return to.
func (p *pass) openTrial(s *v1alpha1.RollbackStatus, revision string, possible bool) {
	if !p.cluster.Spec.Rollback.Enabled || !possible || revision == s.LastGoodRevision {
		s.Trial = nil
		return
	}
	s.Trial = trial.Open(s.Trial, revision, specDigest(p.stored), time.Now())
}

// openGatewayTrial opens the gateways' trial. Once that has failed, it puts the last good spec in p.cluster, so that the
// rest of the pass sees a revert.
func (p *pass) openGatewayTrial(ctx context.Context) error {
	status, spec := &p.next.Gateway, &p.cluster.Spec.Gateway
	status.Revision = objects.Revision(*spec)
	good, err := p.readRecord(ctx, objects.Gateway, status.LastGoodRevision)
	if err != nil {
		return err
	}
	if p.openTrial(&status.RollbackStatus, status.Revision, good != nil); failed(status.Trial) {
		*spec = objects.WithLiveSettings(*good.Gateway, *spec)
		spec.Rollout.Paused = false
	}
	return nil
}

// judge advances both tiers' trials, and notes a revision that has rolled out and works as the last good one.
func (p *pass) judge(ctx context.Context) error {
	servers, gateways := &p.next.StateServer, &p.next.Gateway
	delivers := !slices.ContainsFunc(p.probes, probeResult.failed)
	if p.stateServers != nil {
		p.advanceTrial(ctx, servers.Trial, p.observeStateServerTrial)
	}
	if p.stateServersDone && delivers && !failed(servers.Trial) {
		servers.RollbackStatus = v1alpha1.RollbackStatus{LastGoodRevision: servers.Revision}
	}

	if p.gateways == nil {
		return nil
	}
	done := p.gatewaysDone && delivers && !soaking(gateways.Trial)
	if p.advanceTrial(ctx, gateways.Trial, p.observeGatewayTrial); !done || failed(gateways.Trial) {
		return nil
	}
	spec := objects.WithLiveSettings(p.cluster.Spec.Gateway, v1alpha1.GatewaySpec{})
	if _, err := p.ensureRecord(ctx, objects.Gateway, gateways.Revision, objects.Record{Gateway: &spec}); err != nil {
		return err
	}
	err := p.pruneRecords(ctx, objects.Gateway, gateways.Revision, gateways.LastGoodRevision)
	gateways.RollbackStatus = v1alpha1.RollbackStatus{LastGoodRevision: gateways.Revision}
	return err
}

func (p *pass) advanceTrial(ctx context.Context, t *v1alpha1.Trial, observe func(context.Context, *v1alpha1.Trial) trial.Observation) {
	if t == nil || failed(t) {
		return
	}
	o := observe(ctx, t)
	o.Now, o.Soak, o.SpecDigest = time.Now(), p.cluster.Spec.Rollback.Soak.Duration, specDigest(p.stored)
	o.Outage = p.stateServers == nil || p.stateServers.redisDown()
	was := t.Phase
	*t = trial.Advance(*t, o)
	t.Evidence = sanitizeMessage(redact(t.Evidence, p.cluster, p.secrets))
	p.phaseChanged = p.phaseChanged || t.Phase != was
}

func (p *pass) observeStateServerTrial(ctx context.Context, t *v1alpha1.Trial) (o trial.Observation) {
	s := p.stateServers
	var fresh, old []*corev1.Pod
	for i := range s.pods {
		switch pod := &s.pods[i]; {
		case !alive(pod):
		case revisionOf(pod) == revisionOf(s.wanted):
			fresh, o.Serving = append(fresh, pod), o.Serving || podReady(pod) && !s.lacksRedis(pod)
		default:
			old = append(old, pod)
		}
	}
	compared := func(pod *corev1.Pod) bool { return soaking(t) && podReady(pod) }
	o.New, o.Old = trialPods(ctx, fresh, objects.StateServer, compared), trialPods(ctx, old, objects.StateServer, compared)

	// A probe cannot tell which StateServer has answered, so it counts once there are no others.
	broken := func(r probeResult) bool {
		return r.failed() && slices.Contains([]codes.Code{codes.Unknown, codes.Internal, codes.DataLoss}, r.failure.Code)
	}
	if i := slices.IndexFunc(p.probes, broken); i >= 0 && len(old) == 0 {
		o.ProbeFault = "a test message failed: " + p.probes[i].String()
	}
	return o
}

func (p *pass) observeGatewayTrial(ctx context.Context, t *v1alpha1.Trial) (o trial.Observation) {
	f := p.gateways
	var fresh, old []*corev1.Pod
	for _, g := range f.gateways {
		switch {
		case f.terminating(g) || !alive(g.Pod):
		case revisionOf(g) == t.Revision:
			fresh = append(fresh, g.Pod)
			o.Serving = o.Serving || nodeOf(g.Pod) == t.Node && g.takesClients() && !slices.Contains(f.progress.Moving, t.Node)
		default:
			old = append(old, g.Pod)
		}
	}
	compared := func(pod *corev1.Pod) bool { return soaking(t) && f.gateway(pod.Name).takesClients() }
	o.New, o.Old = trialPods(ctx, fresh, objects.Gateway, compared), trialPods(ctx, old, objects.Gateway, compared)

	oldProbes := filter(p.probes, func(r probeResult) bool { return revisionOf(r) != t.Revision })
	oldWorks := slices.ContainsFunc(oldProbes, func(r probeResult) bool { return r.failure == nil })
	for _, r := range filter(p.probes, func(r probeResult) bool { return revisionOf(r) == t.Revision && r.failed() }) {
		o.Undelivered = true
		// With no old gateway to compare with, only a close is surely the gateway's doing. An error reply is a
		// StateServer's, except for the code with which a gateway says that it reaches none.
		if r.failure.Kind == probe.Closed && len(oldProbes) == 0 || oldWorks && (r.failure.Kind != probe.Answered || r.failure.Code == codes.Unavailable) {
			o.ProbeFault = "a test message failed: " + r.String()
		}
	}
	return o
}

// trialPods describes pods for a trial, with the counters of the first few that pass compared.
func trialPods(ctx context.Context, pods []*corev1.Pod, component string, compared func(*corev1.Pod) bool) []trial.Pod {
	asked := filter(pods, compared)
	asked = asked[:min(len(asked), podsCompared)]
	described := make([]trial.Pod, len(pods))
	inParallel(pods, func(i int, pod *corev1.Pod) {
		described[i].Name = pod.Name
		if crash := lastCrash(pod, component); crash != nil {
			described[i].CrashedAt, described[i].Exit = crash.FinishedAt.Time, describeExit(crash)
		}
		if slices.Contains(asked, pod) {
			_ = getAdminPage(ctx, pod, "/metrics", 1<<20, func(page io.Reader) (err error) { // A pod that does not answer is not compared.
				described[i].Counters, err = trial.ReadCounters(page)
				return err
			})
		}
	})
	return described
}

// explainVerdicts returns the problem of a trial that has failed, or nil.
func (p *pass) explainVerdicts() error {
	explain := func(tier string, s v1alpha1.RollbackStatus, back bool) error {
		if !failed(s.Trial) {
			return nil
		}
		where := "is back on every pod"
		if !back || p.phaseChanged {
			where, p.nextPass = "is being restored", p.poll.reconciling
		}
		return stalled(reasonRolledBack, "%s revision %s was rolled back: %s. Revision %s %s. Revert or correct the spec",
			tier, s.Trial.Revision, s.Trial.Evidence, s.LastGoodRevision, where)
	}
	s := p.stateServers
	return errors.Join(
		explain("StateServer", p.next.StateServer.RollbackStatus, s != nil && s.done(time.Now()) && !slices.ContainsFunc(s.pods, isCanary)),
		explain("Gateway", p.next.Gateway.RollbackStatus, p.gateways != nil && p.gateways.progress.Done))
}

// explainSoaks returns the problem of a trial that has yet to end, or nil. Anything else that is wrong goes before it.
func (p *pass) explainSoaks() error {
	explain := func(tier, where string, t *v1alpha1.Trial) error {
		switch {
		case t == nil || failed(t):
			return nil
		case t.SoakingSince != nil:
			return waiting(reasonSoaking, "%s revision %s soaks on %s until %s", tier, t.Revision, where, p.soakEnd(t).UTC().Format(time.RFC3339))
		case soaking(t):
			return waiting(reasonSoaking, "%s revision %s is about to soak on %s", tier, t.Revision, where)
		default:
			return waiting(reasonSoaking, "%s revision %s has passed its soak", tier, t.Revision)
		}
	}
	gateways, node := p.next.Gateway.Trial, ""
	if gateways != nil {
		node = gateways.Node
	}
	return errors.Join(explain("StateServer", "one pod", p.next.StateServer.Trial), explain("Gateway", "node "+node, gateways))
}

// soakEnd returns when a trial's soak will be over, or zero if it is not running.
func (p *pass) soakEnd(t *v1alpha1.Trial) time.Time {
	if t == nil || t.SoakingSince == nil || p.cluster.Spec.Rollback.Soak == nil {
		return time.Time{}
	}
	return t.SoakingSince.Add(p.cluster.Spec.Rollback.Soak.Duration)
}
