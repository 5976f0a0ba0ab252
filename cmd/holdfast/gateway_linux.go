package main

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast-im/holdfast/gateway"
	"github.com/holdfast-im/holdfast/internal/admin"
	"github.com/holdfast-im/holdfast/internal/cli"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/gcpace"
)

func gatewayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gateway",
		Short: "Hold clients' connections",
		Long:  "Hold clients' connections, and pass their commands to the StateServers. On SIGTERM it drains them.",
		Args:  cobra.NoArgs,
	}
	config := gateway.DefaultConfig()
	maxHandshake, maxMessage := cli.Size(config.MaxHandshakeBytes), cli.Size(config.MaxMessageBytes)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.Listen, "listen", config.Listen, "`address` for clients, and for load balancers' checks of /healthz")
	flags.StringVar(&config.PushListen, "push-listen", config.PushListen, "`address` at which StateServers push messages, and the operator gives orders")
	adminListen := flags.String("admin-listen", ":8005", "`address` for /healthz, /readyz and /metrics")
	flags.StringVar(&config.AdvertiseHost, "advertise-host", "", "`host` at which StateServers find the push port (default: the address that the gateway connects from)")
	flags.StringSliceVar(&config.StateServers, "stateserver", nil, "StateServers' `addresses`; a DNS name stands for all of its IP addresses, and is looked up every 2s")
	keyFile := flags.String("cluster-key-file", "", "`file` with the cluster key; of several lines the first is used and all are accepted")
	tlsFlags(flags, &config.TLSCertFile, &config.TLSKeyFile)
	flags.IntVar(&config.MaxTLSHandshakes, "max-tls-handshakes", config.MaxTLSHandshakes, "most TLS handshakes under way")
	flags.DurationVar(&config.IdleTimeout, "idle-timeout", config.IdleTimeout, "close a client that sends nothing, not even pongs, for so long")
	flags.DurationVar(&config.LoginTimeout, "login-timeout", config.LoginTimeout, "close a client that has not logged in by then")
	flags.Var(&maxHandshake, "max-handshake-size", "largest opening request from a client, cookies included")
	flags.Var(&maxMessage, "max-message-size", "largest WebSocket message from a client")
	flags.IntVar(&config.CommandRate, "command-rate", config.CommandRate, "commands a second read from one client; 0 is off")
	flags.IntVar(&config.LoginRate, "login-rate", config.LoginRate, "how many logins a second are sent to the StateServers, for all clients together; 0 is off")
	flags.DurationVar(&config.BatchInterval, "batch-interval", config.BatchInterval, "least time between batches to a StateServer under load; less costs more CPU")
	flags.StringSliceVar(&config.AllowedOrigins, "allowed-origins", nil, "`origins` of the pages that may connect, such as https://*.example.com or file:// (default: all)")
	flags.StringSliceVar(&config.TrustedProxies, "trusted-proxies", nil, "`ranges` whose X-Forwarded-For is believed, such as 10.0.0.0/8")
	flags.BoolVar(&config.ProxyProtocol, "proxy-protocol", false, "require a PROXY protocol header, v1 or v2, from --trusted-proxies")
	flags.IntVar(&config.MaxConnections, "max-connections", 0, "most connections of the gateway (default: what the limit on open files allows)")
	flags.IntVar(&config.MaxConnectionsPerAddress, "max-connections-per-address", 0, "most connections from one IPv4 address or IPv6 /64; 0 is off")
	flags.Var((*cli.Size)(&config.MaxUnfinishedBytes), "max-unfinished-bytes", "most memory for all partly received handshakes and messages")
	flags.IntVar(&config.DrainRate, "drain-rate", config.DrainRate, "connections a second that a drain closes")
	flags.DurationVar(&config.DrainLead, "drain-lead", config.DrainLead, "how long a stopping gateway keeps serving while it reports unready, so that load balancers notice")
	flags.DurationVar(&config.GracePeriod, "grace-period", config.GracePeriod, "exit within this time of SIGTERM, draining faster if need be")
	flags.BoolVar(&config.Takeover, "takeover", false, "take the client port and its connections from the gateway that holds it")
	flags.BoolVar(&config.Standby, "standby", false, "wait while another process holds the client port")
	pprof := flags.Bool("pprof", false, "serve /debug/pprof on the admin port")
	logger := cli.LogFlags(flags)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *keyFile == "" || len(config.StateServers) == 0 {
			return errors.New("--stateserver and --cluster-key-file are required; to try Holdfast without them, run `holdfast dev`")
		}
		config.MaxHandshakeBytes, config.MaxMessageBytes, config.Log = int(maxHandshake), int(maxMessage), logger()
		if config.Keys, err = clusterkey.Load(*keyFile, config.Log); err != nil {
			return err
		}
		return runGateway(cmd.Context(), config, *adminListen, *pprof)
	}
	return cmd
}

func tlsFlags(flags *pflag.FlagSet, certFile, keyFile *string) {
	flags.StringVar(certFile, "tls-cert-file", "", "PEM `file` with the certificate chain for wss://; it is read again when it changes")
	flags.StringVar(keyFile, "tls-key-file", "", "PEM `file` with that certificate's private key")
}

func runGateway(ctx context.Context, config gateway.Config, adminListen string, pprof bool) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", adminListen)
	if err != nil {
		return fmt.Errorf("bind admin port: %w", err)
	}
	registry := admin.NewRegistry()
	config.Metrics = registry
	g, err := gateway.New(config)
	if err != nil {
		return errors.Join(err, listener.Close())
	}

	// The admin port stays open until the drain is over, so that probes see an unready gateway and not a dead one.
	group, ctx := errgroup.WithContext(ctx)
	adminCtx, stopAdmin := context.WithCancel(context.WithoutCancel(ctx))
	go gcpace.Run(adminCtx, gcpace.GatewayHeadroom)
	group.Go(func() error { return admin.Serve(adminCtx, listener, g.Ready, registry, admin.Profiles(pprof)) })
	group.Go(func() error {
		defer stopAdmin()
		return g.Run(ctx)
	})
	return group.Wait()
}
