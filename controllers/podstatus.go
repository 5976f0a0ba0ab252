package controllers

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/controllers/internal/rollout"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/mesh"
)

const (
	// callTimeout bounds one call to a pod, and roundTimeout the calls to one tier in one pass. A pod that has not
	// answered by then has no status in that pass.
	callTimeout  = 3 * time.Second
	roundTimeout = 10 * time.Second
	parallelism  = 64

	// stateServersQuoted is how many StateServers are quoted about Redis. They share one, so a few are enough.
	stateServersQuoted = 3
	// startupTime is how long a new StateServer has to connect to Redis before its failure to do so is reported.
	startupTime = 10 * time.Second
)

// inParallel calls f for each element, a bounded number at a time. It skips none, so f must honour its own deadline.
func inParallel[T any](list []T, f func(i int, element T)) {
	workqueue.ParallelizeUntil(context.Background(), parallelism, len(list), func(i int) { f(i, list[i]) })
}

func address(pod *corev1.Pod, port int32) string {
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port)))
}

// gateway is a gateway pod, with the gRPC connection to it and its status. Both last for one pass.
type gateway struct {
	*corev1.Pod
	conn   *grpc.ClientConn
	status *state.GatewayStatus // nil if it was not asked or did not answer
	err    error                // why it did not answer
}

func (g *gateway) running() bool { return running(g.Pod, objects.Gateway) }

func (g *gateway) askStatus(ctx context.Context, keys *clusterkey.Keyring) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if g.conn, g.err = mesh.Dial(address(g.Pod, objects.PortsOf(&g.ObjectMeta).Push), keys); g.err == nil {
		g.status, g.err = state.NewGatewayClient(g.conn).GetStatus(ctx, &state.GetStatusRequest{})
	}
}

var wireRoles = map[rollout.Role]state.Role{
	rollout.Serving:  state.Role_ROLE_SERVING,
	rollout.Standby:  state.Role_ROLE_STANDBY,
	rollout.Draining: state.Role_ROLE_DRAINING,
}

// report converts the gateway's status for [rollout.Next]. It returns nil if the gateway gave none.
func (g *gateway) report() *rollout.Report {
	if g.status == nil {
		return nil
	}
	report := &rollout.Report{
		Ready:          g.status.GetReady(),
		Connections:    int(g.status.GetConnections()),
		HandingOver:    g.status.GetHandingOver(),
		Incompatible:   g.status.GetObstacle() == state.Obstacle_OBSTACLE_HANDOVER_INCOMPATIBLE,
		TakeoverFailed: g.status.GetObstacle() == state.Obstacle_OBSTACLE_HANDOVER_FAILED,
	}
	for role, wire := range wireRoles {
		if wire == g.status.GetRole() {
			report.Role = role
		}
	}
	return report
}

// setRole tells a gateway to take a role. The gateway must have answered askStatus, whose connection this uses.
func (g *gateway) setRole(ctx context.Context, role rollout.Role, pace v1alpha1.RolloutSpec) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := state.NewGatewayClient(g.conn).SetRole(ctx, &state.SetRoleRequest{
		Role:      wireRoles[role],
		DrainRate: uint32(pace.DrainRate),
		DrainLead: durationpb.New(readinessDelay(g.Pod) + pace.DrainLead.Duration),
	})
	if err != nil {
		return fmt.Errorf("tell gateway %s to be %s: %w", g.Name, role, err)
	}
	return nil
}

// readinessDelay returns how long the kubelet may take to find a gateway unready. A draining one leaves the Service
// only then, so its lead is that much longer.
func readinessDelay(pod *corev1.Pod) time.Duration {
	for _, c := range pod.Spec.Containers {
		if probe := c.ReadinessProbe; c.Name == objects.Gateway && probe != nil {
			return time.Duration(probe.PeriodSeconds*probe.FailureThreshold) * time.Second
		}
	}
	return 0
}

// stateServerHealth is the body of a StateServer's /statusz.
type stateServerHealth struct {
	// Redis is empty if Redis answers, and otherwise the problem.
	Redis    string   `json:"redis"`
	Warnings []string `json:"warnings"`
	// OlderServers says whether a gateway has lately reported a StateServer that lacks conversations. Such a
	// StateServer leaves the field out. In a merged result it is nil if none answered.
	OlderServers *bool `json:"older_servers"`
	// TakesProbes says that it knows the probe's token, and WrapsProbe that an application's code sees the probe's commands.
	TakesProbes bool `json:"takes_probes"`
	WrapsProbe  bool `json:"wraps_probe"`
	// Archive is nil if the StateServer has none.
	Archive *archiveHealth `json:"archive"`
}

// podClient uses no proxy, follows no redirect, and keeps no connection to an address that may be another pod's by the
// next pass.
var podClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Timeout:       callTimeout,
}

// stateServerAnswer is one pod's /statusz.
type stateServerAnswer struct {
	stateServerHealth
	pod *corev1.Pod
}

// askStateServers asks the StateServers for their /statusz, and returns the answers that come. The newest pod is first,
// since it has the newest settings.
func askStateServers(ctx context.Context, pods []corev1.Pod) []stateServerAnswer {
	var asked []*corev1.Pod
	for i := range slices.Backward(pods) {
		pod := &pods[i]
		started := running(pod, objects.StateServer) && (podReady(pod) || runTime(pod, objects.StateServer, time.Now()) > startupTime)
		if started && pod.DeletionTimestamp.IsZero() {
			asked = append(asked, pod)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	answers := make([]stateServerAnswer, len(asked))
	inParallel(asked, func(i int, pod *corev1.Pod) {
		decode := func(page io.Reader) error { return json.NewDecoder(page).Decode(&answers[i].stateServerHealth) }
		if err := getAdminPage(ctx, pod, "/statusz", 16<<10, decode); err != nil {
			log.FromContext(ctx).V(1).Info("StateServer did not answer", "pod", pod.Name, "error", err.Error())
		} else {
			answers[i].pod = pod
		}
	})
	return slices.DeleteFunc(answers, func(a stateServerAnswer) bool { return a.pod == nil })
}

// mergeHealth merges what the first few answers say of all but the archive.
func mergeHealth(answers []stateServerAnswer) stateServerHealth {
	var health stateServerHealth
	for _, answer := range answers[:min(len(answers), stateServersQuoted)] {
		health.Redis = cmp.Or(health.Redis, answer.Redis)
		health.Warnings = append(health.Warnings, answer.Warnings...)
		// A StateServer that leaves the field out is older itself.
		if older := cmp.Or(answer.OlderServers, new(true)); health.OlderServers == nil || *older {
			health.OlderServers = older
		}
	}
	slices.Sort(health.Warnings)
	health.Warnings = slices.Compact(health.Warnings)
	return health
}

// getAdminPage gives read the first maxBytes of a page on a pod's admin port.
func getAdminPage(ctx context.Context, pod *corev1.Pod, path string, maxBytes int64, read func(io.Reader) error) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address(pod, objects.PortsOf(&pod.ObjectMeta).Admin)+path, nil)
	if err != nil {
		return err
	}
	resp, err := podClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return read(io.LimitReader(resp.Body, maxBytes))
}
