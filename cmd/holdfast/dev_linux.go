package main

import (
	"github.com/spf13/cobra"

	"github.com/holdfast-im/holdfast/cmd/holdfast/internal/dev"
	"github.com/holdfast-im/holdfast/internal/cli"
	"github.com/holdfast-im/holdfast/stateserver/devserver"
)

func devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run everything in one process, for development",
		Long: `Run a gateway, a StateServer and an in-memory store in one process.

By default there is no authentication: a token is the user's ID, and all topics
are open. To plug in your own backend, give the flags for tokens and hooks that
"holdfast stateserver" takes. The API key is always "dev".`,
		Args: cobra.NoArgs,
	}
	var config dev.Config
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:8002", "`address` for clients")
	flags.StringVar(&config.APIListen, "api-listen", "127.0.0.1:8003", "`address` for the backend API")
	tlsFlags(flags, &config.TLSCertFile, &config.TLSKeyFile)
	flags.StringVar(&config.RedisURL, "redis", "", "keep messages in the Redis at this `URL` (default: in memory)")
	flags.StringVar(&config.ArchiveURL, "archive", "", "archive inboxes and groups in the PostgreSQL database at this `URL`")
	flags.BoolVar(&config.AllowRemote, "allow-remote", false, "allow addresses other than loopback, where anyone who reaches them can act as any user, at least through the backend API")
	config.App = devserver.NewAppFlags(flags)
	logger := cli.LogFlags(flags)
	level := flags.Lookup("log-level") // The default is warn here, as info lines would bury the welcome text.
	level.DefValue, _ = "WARN", level.Value.Set("warn")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config.Log, config.Out = logger(), cmd.OutOrStdout()
		return dev.Run(cmd.Context(), config)
	}
	return cmd
}
