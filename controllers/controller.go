// Package controllers is the operator: it makes a Kubernetes cluster run what each IMCluster describes, and reports how
// far it has got.
//
// A pass is one call of Reconcile: it observes, decides, acts and reports. The decisions are pure functions in
// the packages under internal, and this package is the I/O around them. Nothing is kept in memory between passes,
// and a pass that finds nothing to change writes nothing. Passes over different IMClusters run concurrently.
package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
)

// The operator's RBAC role is generated from these markers. Server-side apply needs create as well as patch. Clusters
// that restrict who may set owner references require delete for adopting an orphan. Secrets are read by name on each
// pass, so the operator needs no right to list or watch them. The only pods that it deletes are Redis's.
//
// +kubebuilder:rbac:groups=holdfast.im,resources=imclusters,verbs=list;watch
// +kubebuilder:rbac:groups=holdfast.im,resources=imclusters/status,verbs=update
// +kubebuilder:rbac:groups=apps,resources=controllerrevisions;daemonsets;deployments;statefulsets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;patch;delete
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get
// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;create;patch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Options configure the operator.
type Options struct {
	// RedisImage runs the built-in Redis of IMClusters that name no image for it.
	RedisImage string
	// Namespace is where the operator's pods run, so that network policies can admit them. It is empty outside a
	// cluster.
	Namespace string
	// Manager has the usual settings. Its Scheme and Cache are replaced.
	Manager manager.Options

	// poll replaces defaultPoll in tests.
	poll *pollIntervals
}

// pollIntervals are the times between passes. Polling finds what no watch reports: a gateway's role and connections,
// the health of Redis and the archive, and Secrets.
type pollIntervals struct {
	ready, reconciling, otherwise time.Duration
}

var defaultPoll = pollIntervals{ready: 15 * time.Second, reconciling: time.Second, otherwise: 5 * time.Second}

// passTimeout bounds one pass, so that an API server that has stopped answering cannot hold a worker for ever.
const passTimeout = time.Minute

// NewManager returns a manager that reconciles IMClusters once it is started.
func NewManager(config *rest.Config, options Options) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	options.Manager.Scheme = scheme
	options.Manager.Cache = cache.Options{
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{objects.LabelManagedBy: objects.Manager}),
		DefaultTransform:     cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&v1alpha1.IMCluster{}: {Label: labels.Everything()},
			&corev1.Node{}:        {Label: labels.Everything(), Transform: stripNode},
		},
	}
	mgr, err := manager.New(config, options.Manager)
	if err != nil {
		return nil, fmt.Errorf("create manager (is the IMCluster CRD installed?): %w", err)
	}

	r := &reconciler{
		client:     mgr.GetClient(),
		apiReader:  mgr.GetAPIReader(),
		events:     mgr.GetEventRecorder(objects.Manager),
		redisImage: options.RedisImage,
		namespace:  options.Namespace,
		poll:       *cmp.Or(options.poll, &defaultPoll),
	}
	err = builder.ControllerManagedBy(mgr).
		For(&v1alpha1.IMCluster{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&appsv1.DaemonSet{}).
		Owns(&appsv1.Deployment{}).
		Owns(&appsv1.StatefulSet{}).
		Owns(&corev1.Service{}).
		Owns(&policyv1.PodDisruptionBudget{}).
		Owns(&networkingv1.NetworkPolicy{}).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(clusterOfPod)).
		Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(r.allClusters), builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 4,
			ReconciliationTimeout:   passTimeout,
			// Cap the backoff after errors at the longest polling interval, so that failing never slows polling.
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, r.poll.ready),
		}).
		Complete(r)
	if err != nil {
		return nil, fmt.Errorf("create controller: %w", err)
	}
	return mgr, nil
}

type reconciler struct {
	client     client.Client // reads from the cache
	apiReader  client.Reader // reads from the API server
	events     events.EventRecorder
	redisImage string
	namespace  string // the operator's own
	poll       pollIntervals

	// hostPorts keeps concurrent passes from choosing the same host ports. It is held from listing the ports in use
	// until the DaemonSet that takes some has been created.
	hostPorts sync.Mutex
}

// pass is one reconciliation of one IMCluster.
type pass struct {
	*reconciler
	// stored is the IMCluster as it was read, and cluster what is to run. They differ once the gateways are rolled back.
	stored, cluster *v1alpha1.IMCluster
	// next is the status being gathered. It starts as the old one, so a step that fails leaves its figures as they
	// were.
	next v1alpha1.IMClusterStatus
	// warnings are added to the status message. They do not keep the IMCluster from being Ready.
	warnings []string
	// draining counts the clients of gateways that are to drain.
	draining int64
	// archive is what the StateServers have said of the archive.
	archive archiveReport
	// certificate is what the TLS Secret and the gateways have said of the certificate.
	certificate certificateReport
	// secrets holds the data of the Secrets that the pass has read.
	secrets objects.Secrets
	// keyring has the cluster keys that the pods are given.
	keyring *clusterkey.Keyring

	// These are what the steps have seen, for later ones. A snapshot is nil if its step has not got that far.
	sentinelsReady                 bool // StateServers can use the built-in Redis's sentinels
	stateServers                   *stateServerSnapshot
	gateways                       *gatewaySnapshot
	stateServersDone, gatewaysDone bool // the tier is rolled out and ready
	probes                         []probeResult
	probeDeferred                  bool // only some StateServers take probes, as in a rollout

	// advanced means that the pass has taken a step that no figure shows, and phaseChanged that a trial has passed or failed.
	advanced, phaseChanged bool
	// nextPass, if it is not 0, replaces the polling interval.
	nextPass time.Duration
}

// defaultMinReady is that of spec.gateway.rollout.minReady.
const defaultMinReady = 30 * time.Second

// minReady returns how long a new revision must have run before it replaces a pod. One that is on trial or known to be
// good need not.
func (p *pass) minReady(s v1alpha1.RollbackStatus, revision string) time.Duration {
	if s.Trial != nil || revision == s.LastGoodRevision {
		return 0
	}
	return cmp.Or(p.cluster.Spec.Gateway.Rollout.MinReady, &metav1.Duration{Duration: defaultMinReady}).Duration
}

func (p *pass) paused() bool { return p.stored.Spec.Gateway.Rollout.Paused }

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	cluster := &v1alpha1.IMCluster{}
	if err := r.client.Get(ctx, req.NamespacedName, cluster); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if !cluster.DeletionTimestamp.IsZero() {
		return reconcile.Result{}, nil // Kubernetes deletes the children through their owner references.
	}

	p := &pass{reconciler: r, stored: cluster, cluster: cluster.DeepCopy(), next: *cluster.Status.DeepCopy()}
	worst, failure := classifyErrors(p.run(ctx))
	if failure != nil && worst == nil {
		return reconcile.Result{}, failure // The pass is incomplete, so keep the old status and retry.
	}
	p.redact(worst)
	status := p.buildStatus(worst, time.Now())
	if err := p.writeStatus(ctx, status); apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: r.poll.reconciling}, nil // Our cached IMCluster is out of date.
	} else if err = errors.Join(failure, client.IgnoreNotFound(err)); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: cmp.Or(p.nextPass, r.poll.after(status))}, nil
}

// run reconciles every tier, even after one has failed, and returns what keeps each from being ready. A tier comes
// before those that depend on it, so that the first problem is the root cause.
func (p *pass) run(ctx context.Context) []error {
	keys, err := p.ensureKeys(ctx)
	if err != nil {
		return []error{err}
	}
	p.secrets = objects.Secrets{keys.Name: keys.Data}
	keyErr := p.reconcileClusterKey(ctx, keys)
	if p.keyring == nil {
		return []error{keyErr}
	}
	if err := p.openGatewayTrial(ctx); err != nil {
		return []error{keyErr, err}
	}
	errs := []error{
		keyErr,
		p.reconcileNetworkPolicies(ctx), // before the pods that they guard
		p.reconcileRedis(ctx),
		p.reconcileStateServers(ctx),
		p.reconcileGateways(ctx),
		p.explainProbes(),
		p.judge(ctx),
	}
	defer p.gateways.close()
	errs = slices.Concat([]error{p.explainVerdicts()}, errs, []error{p.explainSoaks()}) // A verdict explains the crash that led to it.
	return append(errs, p.rebalanceGateways(ctx, errors.Join(errs...) == nil))
}

// list reads the cluster's objects of one component from the cache.
func (p *pass) list(ctx context.Context, into client.ObjectList, component string) error {
	return p.client.List(ctx, into, client.InNamespace(p.cluster.Namespace), client.MatchingLabels(objects.Selector(p.cluster, component)))
}

// pods returns the cluster's pods of one component, oldest first.
func (p *pass) pods(ctx context.Context, component string) ([]corev1.Pod, error) {
	var list corev1.PodList
	if err := p.list(ctx, &list, component); err != nil {
		return nil, fmt.Errorf("list %s pods: %w", component, err)
	}
	slices.SortFunc(list.Items, func(a, b corev1.Pod) int { return compareAge(&a, &b) })
	return list.Items, nil
}

func clusterOfPod(_ context.Context, pod client.Object) []reconcile.Request {
	key := client.ObjectKey{Namespace: pod.GetNamespace(), Name: pod.GetLabels()[v1alpha1.LabelInstance]}
	return []reconcile.Request{{NamespacedName: key}}
}

func (r *reconciler) allClusters(ctx context.Context, _ client.Object) []reconcile.Request {
	var list v1alpha1.IMClusterList
	if err := r.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "list IMClusters after a node changed")
	}
	requests := make([]reconcile.Request, len(list.Items))
	for i := range list.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&list.Items[i])
	}
	return requests
}

// nodeChanged filters node updates. A heartbeat changes only fields that stripNode removes, so it starts no pass.
func nodeChanged(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
	return !equality.Semantic.DeepEqual(
		[]any{before.Labels, before.Spec, before.Status},
		[]any{after.Labels, after.Spec, after.Status})
}
