package main

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-im/holdfast/cmd/holdfast/internal/bench"
	"github.com/holdfast-im/holdfast/cmd/holdfast/internal/chat"
	"github.com/holdfast-im/holdfast/internal/certificate"
	"github.com/holdfast-im/holdfast/internal/cli"
	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/internal/plaintext"
	"github.com/holdfast-im/holdfast/internal/secretfile"
)

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench SCENARIO",
		Short: "Put load on a cluster, and check every message",
		Long: `Put load on a cluster, and check every message.

A run fails if a message is lost, repeated or out of order, or a connection drops.
Its users and topics are named bench-..., and their messages stay in Redis for as
long as any others.`,
		Example: `  holdfast bench topics
  holdfast bench direct --url wss://chat.example.com --jwt-secret-file jwt-secret --clients 1000 --rate 5000`,
		// Without these, cobra would answer a misspelt scenario with help and success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },

		DisableFlagsInUseLine: true,
	}
	for _, scenario := range bench.Scenarios() {
		cmd.AddCommand(scenarioCommand(scenario))
	}
	return cmd
}

func scenarioCommand(scenario bench.Scenario) *cobra.Command {
	cmd := &cobra.Command{Use: scenario.Name, Short: scenario.Summary, Args: cobra.NoArgs}
	opts := bench.Options{Scenario: scenario, Plan: load.Plan{Burst: 1, Duration: 10 * time.Second}}
	size := cli.Size(128)

	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&opts.URLs, "url", []string{chat.DevURL}, "gateways' `addresses`, which the clients take in turn")
	caFile := flags.String("ca-file", "", caFileUsage)
	secretFile := flags.String("jwt-secret-file", "", "`file` with the StateServers' JWT secret; without it the token is the user ID, as 'holdfast dev' wants")
	flags.StringVar(&opts.Signer.Issuer, "jwt-issuer", "", "the iss claim")
	flags.StringVar(&opts.Signer.Audience, "jwt-audience", "", "the aud claim")
	flags.IntVar(&opts.Clients, "clients", scenario.Clients, "receiving connections; senders have their own")
	if scenario.Layout != load.Inboxes {
		flags.DurationVar(&opts.Duration, "duration", opts.Duration, "how long to measure")
	}
	if scenario.Layout != load.Idle {
		flags.Var(&size, "size", "size of each message's content")
	}
	if scenario.Rate > 0 {
		flags.Float64Var(&opts.Rate, "rate", scenario.Rate, "messages a second from all senders; 0 is as fast as they are delivered")
		flags.IntVar(&opts.Burst, "burst", opts.Burst, "messages that a sender writes together")
		flags.IntVar(&opts.InFlight, "in-flight", 0, "with --rate 0, messages under way at once (default: one burst for each sender)")
		flags.DurationVar(&opts.Warmup, "warmup", time.Second, "how long to send before measuring")
	}
	flags.DurationVar(&opts.Timeout, "timeout", 15*time.Second, "how long the cluster may be silent before missing deliveries and replies count as lost")
	sources := flags.StringSlice("source", nil, "local IP `addresses` to connect from, when one has too few ports")
	asJSON := flags.Bool("json", false, "print the report as JSON")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		opts.MessageBytes = int(size)
		for _, source := range *sources {
			addr, err := netip.ParseAddr(source)
			if err != nil {
				return fmt.Errorf("--source: %w", err)
			}
			opts.Sources = append(opts.Sources, addr)
		}
		var err error
		if opts.TLS, err = certificate.Trusting(*caFile); err != nil {
			return fmt.Errorf("--ca-file: %w", err)
		}
		if *secretFile != "" {
			secrets, err := secretfile.ReadKeys(*secretFile)
			if err != nil {
				return fmt.Errorf("read JWT secret: %w", err)
			}
			opts.Signer.Secret = plaintext.Lines(secrets)[0]
		}

		report, err := bench.Run(cmd.Context(), opts, cmd.ErrOrStderr())
		switch {
		case report == nil:
			return err
		case *asJSON:
			return errors.Join(err, report.WriteJSON(cmd.OutOrStdout()))
		default:
			return errors.Join(err, report.WriteText(cmd.OutOrStdout()))
		}
	}
	return cmd
}
