package controllers

import (
	"context"
	"errors"
	"fmt"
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

// maxInterruptions is how often a soak may begin again before the progress deadline runs on through it.
const maxInterruptions = 3

func soaking(t *v1alpha1.Trial) bool { return t != nil && t.Phase == v1alpha1.TrialSoaking }
func failed(t *v1alpha1.Trial) bool  { return t != nil && t.Phase == v1alpha1.TrialFailed }

// openTrial puts a tier's revision on trial, unless it needs none or can have none. good is the record of the last good
// revision, or nil, and obstacle says why the two must not serve side by side, if so.
func (p *pass) openTrial(s *v1alpha1.RollbackStatus, revision string, good *objects.Record, obstacle string) {
	switch current, spec := s.Trial, specDigest(p.stored); {
	case !p.cluster.Spec.Rollback.Enabled || revision == s.LastGoodRevision || good == nil:
		s.Trial = nil
	case obstacle != "" && trial.Stands(current, spec):
		current.Revision = revision // It cannot be tried again, so the verdict passes to it.
	case obstacle != "":
		s.Trial = nil
		p.warnings = append(p.warnings, fmt.Sprintf("revision %s rolls out with no soak and no rollback, as %s", revision, obstacle))
	default:
		if s.Trial = trial.Open(current, revision, spec, time.Now()); s.Trial != current {
			s.Trial.ProbeFailedBefore = activeCondition(p.stored.Status).Reason == reasonProbeFailed
		}
	}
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
	if p.openTrial(&status.RollbackStatus, status.Revision, good, ""); failed(status.Trial) {
		*spec = objects.WithLiveSettings(*good.Gateway, *spec)
		spec.Rollout.Paused = false
	}
	return nil
}

// judge advances both tiers' trials, and notes a revision that has rolled out and works as the last good one.
func (p *pass) judge(ctx context.Context) error {
	servers, gateways := &p.next.StateServer, &p.next.Gateway
	noneFailed := !slices.ContainsFunc(p.probes, probeResult.failed)
	if p.stateServers != nil {
		p.advanceTrial(ctx, servers.Trial, p.observeStateServerTrial)
	}
	if p.stateServersDone && noneFailed && !failed(servers.Trial) {
		servers.RollbackStatus = v1alpha1.RollbackStatus{LastGoodRevision: servers.Revision}
	}

	if p.gateways == nil {
		return nil
	}
	done := p.gatewaysDone && noneFailed && !soaking(gateways.Trial)
	if p.advanceTrial(ctx, gateways.Trial, p.observeGatewayTrial); !done || failed(gateways.Trial) {
		return nil
	}
	record := func() objects.Record {
		return objects.Record{Gateway: new(objects.WithLiveSettings(p.cluster.Spec.Gateway, v1alpha1.GatewaySpec{}))}
	}
	if _, err := p.ensureRecord(ctx, objects.Gateway, gateways.Revision, record); err != nil {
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

	// A probe cannot tell which StateServer has answered. So it counts only if it worked before, and now fails through every gateway.
	o.Undelivered = !t.ProbeFailedBefore && len(p.probes) > 0 && len(filter(p.probes, probeResult.failed)) == len(p.probes)
	if o.Undelivered && isStateServersFault(p.probes[0].failure, len(old) > 0) {
		o.ProbeFault = "a test message failed: " + p.probes[0].String()
	}
	return o
}

// isStateServersFault reports whether a probe's failure is one that trouble in Redis would not cause. An internal error may
// be Redis's, so while there are old pods it is left to the comparison of counters.
func isStateServersFault(f *probe.Failure, oldPods bool) bool {
	switch f.Code {
	case codes.OK:
		return f.Step == probe.StepDeliver
	case codes.Unavailable, codes.ResourceExhausted, codes.DeadlineExceeded:
		return false
	case codes.Unknown, codes.Internal, codes.DataLoss:
		return !oldPods
	default:
		return true
	}
}

func (p *pass) observeGatewayTrial(ctx context.Context, t *v1alpha1.Trial) (o trial.Observation) {
	f := p.gateways
	var fresh, old []*corev1.Pod
	for _, g := range f.gateways {
		switch {
		case f.terminating(g) || !alive(g.Pod):
		case revisionOf(g) == t.Revision:
			fresh = append(fresh, g.Pod)
			// One lost answer does not interrupt a soak.
			serves := g.takesClients() || g.status == nil && podReady(g.Pod) && t.SoakingSince != nil
			o.Serving = o.Serving || nodeOf(g.Pod) == t.Node && serves && !slices.Contains(f.progress.Moving, t.Node)
		default:
			old = append(old, g.Pod)
		}
	}
	compared := func(pod *corev1.Pod) bool { return soaking(t) && f.gateway(pod.Name).takesClients() }
	o.New, o.Old = trialPods(ctx, fresh, objects.Gateway, compared), trialPods(ctx, old, objects.Gateway, compared)

	o.Undelivered = p.probeDeferred
	oldProbes := filter(p.probes, func(r probeResult) bool { return revisionOf(r) != t.Revision })
	oldWorks := slices.ContainsFunc(oldProbes, func(r probeResult) bool { return r.failure == nil })
	for _, r := range filter(p.probes, func(r probeResult) bool { return revisionOf(r) == t.Revision && r.failed() }) {
		o.Undelivered = true
		// With no old gateway to compare with, only a close is surely the gateway's doing. And an error reply may be
		// that of a StateServer which is on trial too.
		canaryReplied := r.failure.Kind == probe.Answered && r.failure.Code != codes.Unavailable && p.next.StateServer.Trial != nil
		if r.failure.Kind == probe.Closed && len(oldProbes) == 0 || oldWorks && !canaryReplied {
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
