//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var (
	registry   = flag.String("registry", "", "where the images are")
	tag        = flag.String("tag", "", "the images' tag; holdfast also has TAG-2, TAG-3, TAG-4 and TAG-crashing, and the last release is TAG-release")
	redisImage = flag.String("redis-image", "", "the built-in Redis, if not the operator's default")
	shellImage = flag.String("shell-image", "busybox:stable", "an image with sleep and kill")
	clusterIPs = flag.Bool("cluster-ips", false, "this machine can reach ClusterIPs as well as nodes")
	spareNode  = flag.String("spare-node", "", "a node with the taint e2e.holdfast.im/spare, whose link is this machine's interface of the same name")
	ownAddress = flag.String("own-address", "", "an IPv4 address of this machine that pods can reach, for the archive's PostgreSQL")
)

// tagSuffix is what each version's images add to the tag.
var tagSuffix = map[rig.Version]string{rig.Today: "", rig.Released: "-release"}

// image names one of the images built for this run.
func image(name, suffix string) v1alpha1.Image {
	return v1alpha1.Image(fmt.Sprintf("%s/%s:%s%s", *registry, name, *tag, suffix))
}

var check = testenv.Check

// await waits for a condition. Its limit is long enough for image pulls and paced drains.
func await(t *testing.T, what string, condition func() error) {
	t.Helper()
	testenv.EventuallyWithin(t, 3*time.Minute, what, condition)
}

func restConfig(t *testing.T) *rest.Config {
	t.Helper()
	if *registry == "" || *tag == "" {
		t.Fatal("these tests need images and a cluster: run `make e2e`")
	}
	log.SetLogger(log.Log.WithSink(log.NullLogSink{})) // Without a logger, controller-runtime prints a stack.
	cfg, err := config.GetConfig()
	check(t, err)
	cfg.Timeout = 5 * time.Minute // It ends a watch too.
	return cfg
}

func connect(t *testing.T) client.WithWatch {
	t.Helper()
	scheme := runtime.NewScheme()
	check(t, clientgoscheme.AddToScheme(scheme))
	check(t, v1alpha1.AddToScheme(scheme))
	kube, err := client.NewWithWatch(restConfig(t), client.Options{Scheme: scheme})
	check(t, err)
	return kube
}

// try runs a program in the checkout and returns its standard output.
func try(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute) // clean-ups outlive t.Context
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, testenv.Program(t, program), args...)
	cmd.Dir, cmd.Stderr = testenv.Root(t), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, &stderr)
	}
	return string(out), err
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := try(t, program, args...)
	check(t, err)
	return out
}

// namespace is a namespace and a client that is confined to it.
type namespace struct {
	name string
	kube client.Client
}

// newNamespace makes a namespace that enforces a Pod Security level.
func newNamespace(t *testing.T, level string) namespace {
	t.Helper()
	kube := connect(t)
	object := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "holdfast-e2e-",
		Labels:       map[string]string{"pod-security.kubernetes.io/enforce": level},
	}}
	check(t, kube.Create(t.Context(), object))
	t.Cleanup(func() { check(t, kube.Delete(context.Background(), object)) })
	return namespace{object.Name, client.NewNamespacedClient(kube, object.Name)}
}

func (ns namespace) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, "kubectl", append([]string{"--namespace", ns.name}, args...)...)
}

func get[T any, P interface {
	*T
	client.Object
}](t *testing.T, ns namespace, name string) P {
	t.Helper()
	obj := P(new(T))
	check(t, ns.kube.Get(context.Background(), client.ObjectKey{Name: name}, obj))
	return obj
}

// list returns the pods with these labels, by name.
func (ns namespace) list(t *testing.T, labels client.MatchingLabels) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	check(t, ns.kube.List(context.Background(), &pods, labels))
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods.Items
}

// awaitPodCount waits until just so many pods have these labels, counting those that are still exiting.
func (ns namespace) awaitPodCount(t *testing.T, labels client.MatchingLabels, want int) {
	t.Helper()
	await(t, fmt.Sprint(want, " pods with ", labels), func() error {
		if n := len(ns.list(t, labels)); n != want {
			return fmt.Errorf("there are %d", n)
		}
		return nil
	})
}

// describeOnFailure logs what is in the namespace if the test fails. Clean-ups run in reverse, so call it after
// registering those that remove things.
func (ns namespace) describeOnFailure(t *testing.T) {
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		commands := []string{"get imclusters,pods --output wide --label-columns holdfast.im/role,holdfast.im/endpoint", "events"}
		for _, pod := range ns.list(t, nil) {
			commands = append(commands, "logs --tail 60 "+pod.Name)
			if restarts(pod) > 0 {
				commands = append(commands, "logs --tail 60 --previous "+pod.Name)
			}
		}
		for _, command := range commands {
			out, err := try(t, "kubectl", strings.Fields("--namespace "+ns.name+" "+command)...)
			if err != nil {
				out = err.Error()
			}
			t.Logf("kubectl %s\n%s", command, out)
		}
	})
}

// prepareCrash returns a function that ends the pod's program on the spot and waits until it has died. Deleting the pod
// would not do: that sends SIGTERM first, even when forced. From inside its PID namespace the first process is immune
// to SIGKILL, but SIGABRT ends a Go program just as abruptly.
func (ns namespace) prepareCrash(t *testing.T, pod corev1.Pod) (crash func()) {
	t.Helper()
	refresh := func() { check(t, ns.kube.Get(t.Context(), client.ObjectKeyFromObject(&pod), &pod)) }
	refresh()
	target := pod.Spec.Containers[0]
	helper := fmt.Sprint("crash-", len(pod.Spec.EphemeralContainers)) // earlier ones cannot be removed
	pod.Spec.EphemeralContainers = append(pod.Spec.EphemeralContainers, corev1.EphemeralContainer{
		TargetContainerName: target.Name,
		EphemeralContainerCommon: corev1.EphemeralContainerCommon{
			Name: helper, Image: *shellImage, Command: []string{"sleep", "600"},
			SecurityContext: &corev1.SecurityContext{
				RunAsUser:                new(int64(65532)), // the target's
				RunAsNonRoot:             new(true),
				AllowPrivilegeEscalation: new(false),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		},
	})
	pod.ResourceVersion = "" // the kubelet may have written the status meanwhile
	check(t, ns.kube.SubResource("ephemeralcontainers").Update(t.Context(), &pod))
	await(t, "a container beside "+pod.Name, func() error {
		refresh()
		statuses := pod.Status.EphemeralContainerStatuses
		if !slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == helper && s.State.Running != nil }) {
			return fmt.Errorf("the statuses are %+v", statuses)
		}
		return nil
	})
	return func() {
		t.Helper()
		before := restarts(pod)
		// kubectl may fail though the signal was sent, since the helper's container dies with its target.
		_, err := try(t, "kubectl", "--namespace", ns.name, "exec", pod.Name, "--container", helper, "--", "kill", "-ABRT", "1")
		await(t, pod.Name+" to crash", func() error {
			if refresh(); restarts(pod) == before && pod.Status.ContainerStatuses[0].State.Terminated == nil {
				return errors.Join(errors.New("it still runs"), err)
			}
			return nil
		})
	}
}

func restarts(pod corev1.Pod) (n int32) {
	for _, status := range pod.Status.ContainerStatuses {
		n += status.RestartCount
	}
	return n
}

func isReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
