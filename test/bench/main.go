//go:build linux

// Bench measures Holdfast and Centrifugo side by side, on loopback, and renders the results. `make bench` runs it;
// docs/performance.md gives the method.
//
// A trial starts one product's processes and a Redis, applies one load and yields figures. A round is every trial on
// each product in turn. A row of the table is the median of one figure over the rounds.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-im/holdfast/internal/cli"
)

// settings are what the flags say.
type settings struct {
	holdfast, base, peer           string // programs
	redis, postgres                string
	gatewayFlags, stateserverFlags []string
	suite                          string
	trials                         []string
	rounds                         int
	scale                          float64
	out                            string
	profile                        bool
}

func main() {
	var s settings
	root := &cobra.Command{
		Use:   "bench",
		Short: "Measure Holdfast and Centrifugo side by side",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return benchmark(cmd.Context(), s) },
	}
	flags := root.Flags()
	flags.SortFlags = false
	flags.StringVar(&s.peer, "peer", "", "the Centrifugo `binary`; without it only Holdfast is measured")
	flags.StringVar(&s.base, "base", "", "another holdfast `binary`, such as the last release's, to measure in the same run")
	flags.StringVar(&s.suite, "suite", transportSuite, "the `name` of the set of trials: "+suiteNames())
	flags.StringSliceVar(&s.trials, "only", nil, "run only these `trials` of the suite")
	flags.IntVar(&s.rounds, "rounds", publishableRounds, "how often to run each trial")
	flags.Float64Var(&s.scale, "scale", 1, "shrink counts, rates and durations, to see that the trials work")
	flags.StringVar(&s.out, "out", "dist/bench", "`directory` for the data, table, chart, logs and profiles")
	flags.BoolVar(&s.profile, "profile", false, "save CPU and heap profiles of the gateway and the StateServer")
	flags.StringArrayVar(&s.gatewayFlags, "gateway-flag", nil, "a further `argument` for gateways (repeatable)")
	flags.StringArrayVar(&s.stateserverFlags, "stateserver-flag", nil, "a further `argument` for the StateServer (repeatable)")
	flags.StringVar(&s.holdfast, "holdfast-binary", "bin/holdfast", "the `program` to measure")
	flags.StringVar(&s.redis, "redis-binary", "redis-server", "the Redis `program`")
	flags.StringVar(&s.postgres, "postgres-binary", "postgres", "the PostgreSQL `program`, for the suite "+archiveSuite)

	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(&cobra.Command{
		Use:   "publish RUN.json",
		Short: "Put a run's results into its suite's part of docs/",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return publish(args[0], "docs") },
	}, &cobra.Command{
		Use:    workerCommand,
		Hidden: true,
		RunE:   func(cmd *cobra.Command, _ []string) error { return work(cmd.Context(), os.Stdin, os.Stdout) },
	})
	os.Exit(cli.Run(root))
}

// benchmark carries on past a trial that fails, so that one failure does not cost the rest of a long run, and then
// fails.
func benchmark(ctx context.Context, s settings) error {
	if err := s.prepare(); err != nil {
		return err
	}
	run, err := describe(ctx, s)
	if err != nil {
		return err
	}
	began := time.Now()
	var failures []error
	for round := 1; round <= s.rounds; round++ {
		for _, t := range suites[s.suite].trials {
			for _, p := range s.productsFor(t, round) {
				if ctx.Err() != nil {
					return errors.New("interrupted")
				}
				sample := runTrial(ctx, s, t, p, round)
				fmt.Fprintln(os.Stderr, sample)
				if sample.Error != "" {
					failures = append(failures, fmt.Errorf("%s on %s, round %d: %s", t.name, p, round, sample.Error))
				}
				run.Samples = append(run.Samples, sample)
				run.Seconds = time.Since(began).Seconds()
				if err := run.save(s.out); err != nil {
					return err
				}
			}
		}
	}
	fmt.Print("\n", run.markdown())
	fmt.Fprintln(os.Stderr, "\nThe data, table, chart and logs are in", s.out)
	return errors.Join(failures...)
}

func (s *settings) prepare() error {
	suite, err := findSuite(s.suite)
	if err != nil {
		return err
	}
	for _, name := range s.trials {
		if names := suite.trialNames(); !slices.Contains(names, name) {
			return fmt.Errorf("the suite %s has no trial %q; it has %s", s.suite, name, strings.Join(names, ", "))
		}
	}
	if s.peer != "" && suite.against != centrifugo {
		return fmt.Errorf("the suite %s does not measure the peer", s.suite)
	}
	if s.suite != archiveSuite {
		s.postgres = "" // It need not be installed.
	} else if s.base != "" {
		return fmt.Errorf("the suite %s does not measure a base", s.suite)
	}
	if s.rounds < 1 || !(s.scale > 0 && s.scale <= 1) {
		return errors.New("--rounds must be at least 1, and --scale above 0 and at most 1")
	}
	for _, program := range []*string{&s.holdfast, &s.base, &s.redis, &s.postgres, &s.peer} {
		if *program == "" {
			continue
		}
		path, err := exec.LookPath(*program)
		if err != nil {
			return err
		}
		if *program, err = filepath.Abs(path); err != nil {
			return err
		}
	}
	// Servers inherit the environment, where a GOGC or HOLDFAST_* would change a result and leave no trace.
	tmp, path := os.TempDir(), os.Getenv("PATH")
	os.Clearenv()
	return errors.Join(os.Setenv("TMPDIR", tmp), os.Setenv("PATH", path), os.MkdirAll(s.out, 0o750))
}

// productsFor alternates who goes first, so that a drifting machine favours neither.
func (s settings) productsFor(t trial, round int) []product {
	if len(s.trials) > 0 && !slices.Contains(s.trials, t.name) || t.once && round > 1 {
		return nil
	}
	products := append([]product{holdfast}, t.variants...)
	if s.base != "" && t.runsOn(base) {
		products = append(products, base)
	}
	if s.peer != "" && t.runsOn(centrifugo) {
		products = append(products, centrifugo)
	}
	if round%2 == 0 {
		slices.Reverse(products)
	}
	return products
}
