package controllers

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/controllers/internal/probe"
	"github.com/holdfast-im/holdfast/controllers/internal/rollout"
	"github.com/holdfast-im/holdfast/internal/probetoken"
)

const (
	// A pass probes the newest gateways of the current revision, and a few of others to compare them with.
	currentProbed, othersProbed = 4, 2
	// probeAttempts is how often a probe must fail in a row, within twice callTimeout, for its gateway to count as failing.
	probeAttempts = 3
	// maxProbeMessages bounds the messages of a probe that is to reach a canary among many StateServers.
	maxProbeMessages = 16
)

// probeResult is the outcome of probing one gateway.
type probeResult struct {
	*gateway
	failure *probe.Failure // nil if the messages got through
	// excused means that the failure says nothing of whether users' messages get through.
	excused bool
}

func (r probeResult) failed() bool { return r.failure != nil && !r.excused }

func (r probeResult) String() string {
	return fmt.Sprintf("through gateway %s, %s", r.Name, r.failure)
}

// takesClients reports whether a gateway says that it serves, and has not been told otherwise.
func (g *gateway) takesClients() bool {
	return g.status.GetRole() == state.Role_ROLE_SERVING && g.status.GetReady() && !g.status.GetHandingOver() &&
		g.DeletionTimestamp.IsZero() && labelsOf(g).Role != rollout.Draining
}

// takesProbes reports whether every StateServer that may get a probe's login knows its token. One of the first release
// would pass it to the authentication hook. A pod that has not answered is taken to be like the others of its image.
func (s *stateServerSnapshot) takesProbes() bool {
	return len(s.answers) > 0 && !slices.ContainsFunc(s.pods, func(pod corev1.Pod) bool {
		return running(&pod, objects.StateServer) && !overdue(&pod, time.Now()) && !slices.ContainsFunc(s.answers, func(a stateServerAnswer) bool {
			return a.TakesProbes && imageOf(a.pod, objects.StateServer) == imageOf(&pod, objects.StateServer)
		})
	})
}

// probeGateways sends a message through some of the gateways that serve.
func (p *pass) probeGateways(ctx context.Context, f *gatewaySnapshot) {
	s, enabled := p.stateServers, p.cluster.Spec.Probe.Enabled
	if enabled != nil && !*enabled || s == nil || s.redisDown() {
		return
	}
	if !s.takesProbes() {
		p.probeDeferred = slices.ContainsFunc(s.answers, func(a stateServerAnswer) bool { return a.TakesProbes })
		if len(s.answers) == 0 && s.deployment.Status.ReadyReplicas > 0 && p.stateServersDone {
			p.warnings = append(p.warnings, "the operator reaches no StateServer's admin port, so it knows nothing of Redis and sends no test message")
		}
		return
	}
	revision := objects.Revision(p.cluster.Spec.Gateway)
	room := map[bool]int{true: currentProbed, false: othersProbed}
	for _, g := range slices.Backward(f.gateways) {
		if current := revisionOf(g) == revision; g.takesClients() && room[current] > 0 {
			room[current]--
			p.probes = append(p.probes, probeResult{gateway: g})
		}
	}
	messages := 1
	if soaking(p.next.StateServer.Trial) {
		messages = min(len(s.pods), maxProbeMessages) // The canary so has sends to be judged by, even with no users.
	}
	wrapped := slices.ContainsFunc(s.answers, func(a stateServerAnswer) bool { return a.WrapsProbe })

	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	inParallel(p.probes, func(i int, r probeResult) {
		r.failure = probeWithRetries(ctx, probe.Target{
			Address:     address(r.Pod, objects.PortsOf(&r.ObjectMeta).Client),
			TLS:         r.status.GetCertificateExpiry() != nil,
			ProxyHeader: p.cluster.Spec.Gateway.ProxyProtocol,
			Token:       probetoken.New(p.keyring, i, time.Now()),
			Messages:    messages,
		})
		r.excused = r.failure != nil && excused(r.failure, wrapped, hasSidecar(r.Pod))
		p.probes[i] = r
	})
}

// probeWithRetries returns nil if any attempt succeeds, and otherwise the first failure that came after connecting, if any.
func probeWithRetries(ctx context.Context, target probe.Target) (failure *probe.Failure) {
	for range probeAttempts {
		attempt, cancel := context.WithTimeout(ctx, callTimeout)
		latest := probe.Run(attempt, target)
		cancel()
		if latest == nil {
			return nil
		}
		if failure == nil || failure.Step == probe.StepConnect && latest.Step != probe.StepConnect {
			failure = latest
		}
		// Whether a gateway wants a PROXY header depends on the address that it sees the operator come from.
		if latest.Step == probe.StepConnect && latest.Kind == probe.Closed {
			target.ProxyHeader = !target.ProxyHeader
		}
	}
	return failure
}

// excused reports whether a failure may be the probe's alone: a firewall or a service mesh keeps the operator out, the
// gateway is full, or the application's wrapper refuses a user whom it does not know.
func excused(f *probe.Failure, wrapped, sidecar bool) bool {
	refusals := []codes.Code{codes.InvalidArgument, codes.NotFound, codes.PermissionDenied, codes.FailedPrecondition, codes.Unauthenticated}
	return f.Kind == probe.Unreachable || f.Kind == probe.Full ||
		sidecar && f.Step == probe.StepConnect || wrapped && slices.Contains(refusals, f.Code)
}

// explainProbes returns the problem of a probe that has failed, or nil. It warns of one that is excused.
func (p *pass) explainProbes() error {
	if i := slices.IndexFunc(p.probes, probeResult.failed); i >= 0 {
		return waiting(reasonProbeFailed, "A test message does not get through: %s", p.probes[i])
	}
	if i := slices.IndexFunc(p.probes, func(r probeResult) bool { return r.excused }); i >= 0 {
		p.warnings = append(p.warnings, fmt.Sprintf("the operator could not send a test message: %s", p.probes[i]))
	}
	return nil
}
