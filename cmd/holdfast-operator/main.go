// Command holdfast-operator runs the IMClusters of a Kubernetes cluster.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-im/holdfast/controllers"
	"github.com/holdfast-im/holdfast/internal/cli"
	"github.com/holdfast-im/holdfast/internal/version"
)

func main() {
	os.Exit(cli.Run(command()))
}

// ownNamespace returns the namespace of the operator's pod, or "" outside a pod.
func ownNamespace() string {
	name, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return strings.TrimSpace(string(name))
}

func command() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "holdfast-operator",
		Short:   "Run the IMClusters of a Kubernetes cluster",
		Version: version.String(),
		Args:    cobra.NoArgs,
	}
	options := controllers.Options{Manager: manager.Options{
		LeaderElectionID: "holdfast-operator",
		// Safe because the process exits as soon as the manager has stopped.
		LeaderElectionReleaseOnCancel: true,
	}}

	flags := cmd.Flags()
	flags.StringVar(&options.RedisImage, "redis-image", "docker.io/library/redis:8.2-alpine", "image of the built-in Redis; a running one takes it when its pods are next replaced")
	flags.StringVar(&options.Manager.Metrics.BindAddress, "metrics-bind-address", ":8080", "address of /metrics; 0 turns it off")
	flags.StringVar(&options.Manager.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "address of /healthz and /readyz; 0 turns them off")
	flags.BoolVar(&options.Manager.LeaderElection, "leader-elect", false, "work only while holding a lease, so that several copies can run")
	flags.StringVar(&options.Manager.LeaderElectionNamespace, "leader-election-namespace", "", "namespace of the lease (default: the pod's own)")
	flags.AddGoFlag(flag.Lookup(config.KubeconfigFlagName))
	newLogger := cli.LogFlags(flags)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		logger := logr.FromSlogHandler(newLogger().Handler())
		log.SetLogger(logger)
		klog.SetLogger(logger)
		logging.Disable() // go-redis would print each failed dial to standard error.

		restConfig, err := config.GetConfig()
		if err != nil {
			return fmt.Errorf("find the cluster: %w", err)
		}
		options.Namespace = ownNamespace()
		mgr, err := controllers.NewManager(restConfig, options)
		if err != nil {
			return err
		}
		if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
			return err
		}
		return mgr.Start(cmd.Context())
	}
	return cmd
}
