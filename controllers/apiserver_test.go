//go:build kube

package controllers

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func init() {
	log.SetLogger(logr.Discard())
}

// apiServer is a real kube-apiserver with no controllers and no nodes.
type apiServer struct {
	client.WithWatch // as an administrator
	config           *rest.Config
	kubeconfig       string
}

func startAPIServer(t *testing.T) *apiServer {
	t.Helper()
	env := &envtest.Environment{
		BinaryAssetsDirectory:    testenv.KubeAssets(t),
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}
	env.ControlPlane.GetAPIServer().Configure().Append("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	restConfig, err := env.Start()
	check(t, err)
	t.Cleanup(func() { check(t, env.Stop()) })

	scheme := runtime.NewScheme()
	check(t, clientgoscheme.AddToScheme(scheme))
	check(t, v1alpha1.AddToScheme(scheme))
	admin, err := client.NewWithWatch(restConfig, client.Options{Scheme: scheme})
	check(t, err)
	return &apiServer{WithWatch: admin, config: restConfig, kubeconfig: writeFile(t, "kubeconfig", string(env.KubeConfig))}
}

// try runs kubectl or helm against this server, from the root of the checkout.
func (s *apiServer) try(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	home := filepath.Dir(s.kubeconfig)
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
	cmd.Dir = testenv.Root(t)
	cmd.Env = []string{"KUBECONFIG=" + s.kubeconfig, "HOME=" + home}
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, out)
	}
	return string(out), err
}

func (s *apiServer) run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := s.try(t, program, args...)
	check(t, err)
	return out
}

// operator is the operator, running with only the rights of its ServiceAccount.
type operator struct {
	stop func()

	mu       sync.Mutex
	requests []string // "METHOD path"
}

func (s *apiServer) startOperator(t *testing.T, edits ...func(*Options)) *operator {
	t.Helper()
	o := &operator{}
	restConfig := rest.CopyConfig(s.config)
	restConfig.Impersonate.UserName = "system:serviceaccount:holdfast-system:holdfast-operator"
	restConfig.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			o.mu.Lock()
			o.requests = append(o.requests, req.Method+" "+req.URL.Path)
			o.mu.Unlock()
			resp, err := next.RoundTrip(req)
			if err == nil && resp.StatusCode == http.StatusForbidden {
				t.Errorf("the operator may not %s %s", req.Method, req.URL.Path)
			}
			return resp, err
		})
	})

	const poll = 200 * time.Millisecond
	options := Options{
		RedisImage: "redis:test",
		Namespace:  "holdfast-system",
		Manager: manager.Options{
			Metrics:                       metricsserver.Options{BindAddress: "0"},
			Controller:                    config.Controller{SkipNameValidation: new(true)},
			LeaderElection:                true,
			LeaderElectionID:              "holdfast-operator",
			LeaderElectionNamespace:       "holdfast-system",
			LeaderElectionReleaseOnCancel: true,
			LeaseDuration:                 new(2 * time.Minute),
			RenewDeadline:                 new(time.Minute),
		},
		poll: &pollIntervals{poll, poll, poll},
	}
	for _, edit := range edits {
		edit(&options)
	}
	mgr, err := NewManager(restConfig, options)
	check(t, err)

	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- mgr.Start(ctx) }()
	o.stop = sync.OnceFunc(func() {
		cancel()
		check(t, <-done)
	})
	t.Cleanup(o.stop)
	return o
}

// sent returns the requests so far that concern a namespace.
func (o *operator) sent(namespace string) []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(o.requests), func(r string) bool { return !strings.Contains(r, "/namespaces/"+namespace+"/") })
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
