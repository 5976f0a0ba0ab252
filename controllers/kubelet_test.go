//go:build kube

package controllers

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/mesh"
)

// brokenImage is an image that no node can pull.
const brokenImage = "holdfast:no-such-tag"

const metricsPage = `# TYPE holdfast_stateserver_command_duration_seconds histogram
holdfast_stateserver_command_duration_seconds_count{type="message"} %d
# TYPE holdfast_stateserver_command_errors_total counter
holdfast_stateserver_command_errors_total{code="Internal"} %d
`

// step does one round of the work of the workload controllers, the garbage collector and the kubelets, which envtest
// lacks. Its pods pass real admission. Each gets a fake server on a loopback port, which replaces the port in its
// annotation.
func (f *fixture) step() {
	var sets appsv1.DaemonSetList
	var deployments appsv1.DeploymentList
	var statefulSets appsv1.StatefulSetList
	for _, list := range []client.ObjectList{&sets, &deployments, &statefulSets} {
		check(f.t, f.List(f.ctx, list, client.InNamespace(f.namespace)))
	}
	pods := f.pods()

	wanted := map[string]bool{}
	ensure := func(owner client.Object, kind, suffix, node string, template corev1.PodTemplateSpec) {
		pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: template.Spec}
		pod.Name, pod.Namespace, pod.Spec.NodeName = fmt.Sprintf("%s-%.4s-%s", owner.GetName(), owner.GetUID(), suffix), f.namespace, node
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
		wanted[pod.Name] = true
		if !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.Name == pod.Name }) {
			f.startPod(pod)
		}
	}

	for _, ds := range sets.Items {
		for _, node := range f.nodes {
			if targets(&ds.Spec.Template.Spec, node) {
				ensure(&ds, "DaemonSet", node.Name, node.Name, ds.Spec.Template)
			}
		}
	}
	for _, d := range deployments.Items {
		stuck := d.Spec.Template.Spec.Containers[0].Image == brokenImage || f.stateServersHeld || d.Spec.Paused
		for _, pod := range pods { // Its old pods stay until a new one is ready.
			wanted[pod.Name] = wanted[pod.Name] || stuck && metav1.IsControlledBy(&pod, &d)
		}
		if !d.Spec.Paused {
			ensure(&d, "Deployment", objects.Digest(d.Spec.Template), f.nodes[0].Name, d.Spec.Template)
		}
		if n := *d.Spec.Replicas; d.Status.ObservedGeneration != d.Generation && !stuck {
			d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n}
			f.updateStatus(&d)
		}
	}
	for _, s := range statefulSets.Items {
		s.Spec.Template.Spec.Volumes = append(s.Spec.Template.Spec.Volumes, corev1.Volume{Name: "data"})
		ensure(&s, "StatefulSet", "0", f.nodes[0].Name, s.Spec.Template)
		if s.Status.ObservedGeneration != s.Generation {
			s.Status = appsv1.StatefulSetStatus{ObservedGeneration: s.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1}
			f.updateStatus(&s)
		}
	}

	for _, pod := range pods {
		if !wanted[pod.Name] {
			f.stopPod(&pod)
		} else if g := f.gateways[pod.Name]; g != nil {
			ready := g.tick()
			if open := f.gateOpen(&pod); ready != hasPodCondition(&pod, corev1.ContainersReady) || (ready && open) != podReady(&pod) {
				setReady(&pod, ready, open)
				f.updateStatus(&pod)
			}
		}
	}
}

func (f *fixture) gateOpen(pod *corev1.Pod) bool {
	var service corev1.Service
	return len(pod.Spec.ReadinessGates) == 0 ||
		f.read("chat-gateway", &service) == nil && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

// updateStatus writes an object's status. It ignores a conflict, since the next step tries again.
func (f *fixture) updateStatus(obj client.Object) {
	if err := f.Status().Update(f.ctx, obj); !apierrors.IsConflict(err) {
		check(f.t, client.IgnoreNotFound(err))
	}
}

func setReady(pod *corev1.Pod, ready, gateOpen bool) {
	status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status[ready && gateOpen]}, {Type: corev1.ContainersReady, Status: status[ready]}}
}

func (f *fixture) startPod(pod *corev1.Pod) {
	container := pod.Spec.Containers[0]
	status := corev1.ContainerStatus{Name: container.Name, Image: container.Image}
	status.State.Running = &corev1.ContainerStateRunning{}
	switch {
	case container.Image == brokenImage:
		status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}
	case container.Name == objects.Redis && objects.RedisAddresses(&pod.Spec) != nil: // The lab runs those.
		status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
	case container.Name == objects.Gateway:
		pod.Annotations["holdfast.im/push-port"] = f.startGateway(pod)
		if f.readinessGates {
			pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/healthy-target"}}
		}
	case container.Name == objects.StateServer:
		commands, failures := 0, 0
		server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			f.mu.Lock()
			defer f.mu.Unlock()
			if r.URL.Path == "/metrics" {
				if commands += 20; container.Image == f.failingImage {
					failures += 20
				}
				fmt.Fprintf(rw, metricsPage, commands, failures)
				return
			}
			var archive map[string]any
			if slices.Contains(container.Args, "--archive-url-file=/etc/holdfast/archive-url") {
				archive = map[string]any{"problem": ""}
				maps.Copy(archive, f.archive)
			}
			_ = json.NewEncoder(rw).Encode(map[string]any{
				"redis": f.health.Redis, "warnings": f.health.Warnings, "older_servers": f.olderServers, "archive": archive,
			})
		}))
		f.t.Cleanup(server.Close)
		pod.Annotations["holdfast.im/admin-port"] = portOf(server.Listener)
		pod.Spec = *pod.Spec.DeepCopy()
		pod.Spec.Containers[0].Ports[0].ContainerPort = int32(server.Listener.Addr().(*net.TCPAddr).Port) // It takes no cluster key.
	}
	check(f.t, f.Create(f.ctx, pod))

	before := pod.DeepCopy()
	pod.Status.PodIP, pod.Status.ContainerStatuses = "127.0.0.1", []corev1.ContainerStatus{status}
	setReady(pod, status.State.Running != nil && (container.Name != objects.StateServer || !f.stateServersHeld), f.gateOpen(pod))
	check(f.t, f.Status().Patch(f.ctx, pod, client.MergeFrom(before)))
}

func (f *fixture) stopPod(pod *corev1.Pod) {
	check(f.t, f.Delete(f.ctx, pod, client.GracePeriodSeconds(0)))
	f.mu.Lock()
	defer f.mu.Unlock()
	if g := f.gateways[pod.Name]; g != nil {
		f.dropped += g.connections
		delete(f.gateways, pod.Name)
	}
}

// fakeGateway speaks the gateway's side of gateway.proto. fixture.mu guards it.
type fakeGateway struct {
	state.UnimplementedGatewayServer
	f      *fixture
	image  string
	node   string
	socket string // the same for gateways that share a port

	role        state.Role
	connections int
	drainRate   uint32
	drainLead   time.Duration
	silent      bool // it accepts calls and never answers
}

func (f *fixture) startGateway(pod *corev1.Pod) (port string) {
	keys, err := clusterkey.Parse(f.keys()["cluster-key"])
	check(f.t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(f.t, err)

	g := &fakeGateway{f: f, image: pod.Spec.Containers[0].Image, node: pod.Spec.NodeName, socket: pod.Name, role: state.Role_ROLE_SERVING}
	if pod.Spec.HostNetwork {
		g.socket = g.node + ":" + pod.Labels["holdfast.im/port"]
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if g.holder() != nil {
		g.role = state.Role_ROLE_STANDBY
	}
	f.gateways[pod.Name] = g

	server := mesh.NewServer(keys)
	state.RegisterGatewayServer(server, g)
	go server.Serve(listener) //nolint:errcheck // It ends with Stop.
	f.t.Cleanup(server.Stop)
	return portOf(listener)
}

// holder returns the other gateway that serves this one's port, if any.
func (g *fakeGateway) holder() *fakeGateway {
	for other := range maps.Values(g.f.gateways) {
		if other != g && other.socket == g.socket && other.role == state.Role_ROLE_SERVING {
			return other
		}
	}
	return nil
}

// tick moves a draining gateway's clients elsewhere, and reports whether it is ready.
func (g *fakeGateway) tick() bool {
	g.f.mu.Lock()
	defer g.f.mu.Unlock()
	if g.role != state.Role_ROLE_DRAINING {
		return true
	}
	for _, name := range slices.Sorted(maps.Keys(g.f.gateways)) {
		if other := g.f.gateways[name]; other.role == state.Role_ROLE_SERVING && !g.f.drainsHeld {
			g.f.reconnects += g.connections
			other.connections, g.connections = other.connections+g.connections, 0
		}
	}
	return false
}

func (g *fakeGateway) GetStatus(ctx context.Context, _ *state.GetStatusRequest) (*state.GatewayStatus, error) {
	g.f.mu.Lock()
	status := &state.GatewayStatus{Role: g.role, Connections: uint32(g.connections), Ready: g.role != state.Role_ROLE_DRAINING}
	silent := g.silent
	g.f.mu.Unlock()
	if silent {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return status, nil
}

func (g *fakeGateway) SetRole(_ context.Context, req *state.SetRoleRequest) (*state.GatewayStatus, error) {
	g.f.mu.Lock()
	defer g.f.mu.Unlock()
	switch holder := g.holder(); {
	case req.GetRole() == state.Role_ROLE_DRAINING:
		g.role, g.drainRate, g.drainLead = req.GetRole(), req.GetDrainRate(), req.GetDrainLead().AsDuration()
	case holder == nil:
		g.role = state.Role_ROLE_SERVING
	case req.GetRole() == state.Role_ROLE_STANDBY:
		g.role = state.Role_ROLE_STANDBY
	default:
		g.role, g.connections = state.Role_ROLE_SERVING, g.connections+holder.connections
		holder.role, holder.connections = state.Role_ROLE_STANDBY, 0
	}
	return &state.GatewayStatus{Role: g.role}, nil
}

// Shed moves the clients at once, and all to the emptiest gateway.
func (g *fakeGateway) Shed(_ context.Context, req *state.ShedRequest) (*state.ShedResponse, error) {
	g.f.mu.Lock()
	defer g.f.mu.Unlock()
	n := int(req.GetConnections())
	emptiest := slices.MinFunc(slices.Collect(maps.Values(g.f.gateways)), func(a, b *fakeGateway) int { return a.connections - b.connections })
	g.connections, emptiest.connections, g.f.reconnects = g.connections-n, emptiest.connections+n, g.f.reconnects+n
	return &state.ShedResponse{}, nil
}
