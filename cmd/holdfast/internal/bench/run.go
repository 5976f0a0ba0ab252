// Package bench is the program `holdfast bench`: its scenarios, which are phases of package load, and its report.
package bench

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math"
	"net/url"
	"syscall"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/load"
)

// Scenario is one kind of run of `holdfast bench`.
type Scenario struct {
	Name, Summary string
	Layout        load.Layout
	// Clients and Rate are defaults that `holdfast dev` can keep up with.
	Clients int
	Rate    float64
}

// Scenarios returns them all.
func Scenarios() []Scenario {
	return []Scenario{
		{"idle", "Log in and hold connections", load.Idle, 1000, 0},
		{"topics", "Send to many topics, each with one sender and one subscriber", load.Topics, 100, 200},
		{"direct", "Send direct messages between pairs of users", load.Direct, 100, 200},
		{"fanout", "Send to one topic with many subscribers", load.Fanout, 500, 20},
		{"resume", "Drop connections, send each user a message, then reconnect and resume", load.Inboxes, 500, 0},
	}
}

// Options is a run of a scenario.
type Options struct {
	load.Config
	load.Plan
	Scenario Scenario
	Clients  int // receivers; senders are extra
	Warmup   time.Duration
}

// maxSize is the largest content. The envelope of a message, with its IDs, takes less than 1 KiB.
const maxSize = protocol.MaxMessageBytes - 1<<10

// check validates the options, and names each mistake by its flag.
func (o Options) check() error {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	require(len(o.URLs) > 0, "--url is empty")
	for _, raw := range o.URLs {
		u, err := url.Parse(raw)
		require(err == nil && (u.Scheme == "ws" || u.Scheme == "wss") && u.Host != "", "--url must be like ws://HOST:PORT or wss://HOST")
	}
	require(o.Clients >= 1 && o.Clients <= 1e6, "--clients must be from 1 to 1000000")
	require(o.MessageBytes >= load.MinSize && o.MessageBytes <= maxSize, "--size must be from %d bytes to %d KiB", load.MinSize, maxSize>>10)
	require(o.Rate == 0 || (o.Rate >= 0.001 && !math.IsInf(o.Rate, 1)), "--rate must be 0, or a number from 0.001")
	require(o.Burst >= 1 && o.Burst <= 1000, "--burst must be from 1 to 1000")
	require(o.InFlight >= 0, "--in-flight must not be negative")
	require(o.InFlight == 0 || o.Rate == 0, "--in-flight needs --rate 0")
	require(o.Signer.Secret != nil || o.Signer.Issuer+o.Signer.Audience == "", "--jwt-issuer and --jwt-audience need --jwt-secret-file")
	require(o.Duration > 0, "--duration must be above 0")
	require(o.Warmup >= 0, "--warmup must not be negative")
	require(o.Timeout > 0, "--timeout must be above 0")
	return errors.Join(errs...)
}

// linger is how long a run listens on for repeats of its last messages.
const linger = 500 * time.Millisecond

// Run runs a scenario, and shows its progress on a writer. Unless the options are wrong there is a report, of as far as
// the run came.
func Run(ctx context.Context, o Options, progress io.Writer) (*Report, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	gen := load.New(o.Config).Arrange(o.Scenario.Layout, o.Clients)
	defer gen.Close()
	report := &Report{Scenario: o.Scenario.Name, Clients: o.Clients, MessageBytes: o.MessageBytes}

	var err error
	for _, step := range o.steps(gen) {
		stop := showProgress(progress, step.name, gen.Progress)
		var result load.Result
		result, err = step.run(ctx)
		stop()
		report.Phases = append(report.Phases, Phase{Name: step.name, Result: result})
		if err != nil {
			break
		}
	}
	if err == nil {
		_, err = gen.Hold(ctx, linger)
	}
	if err != nil {
		err = explain(ctx, err, o)
		report.Error = err.Error()
	}
	report.Faults = gen.Faults()
	return report, err
}

type step struct {
	name string
	run  func(context.Context) (load.Result, error)
}

func (o Options) steps(g *load.Generator) []step {
	send := func(plan load.Plan) func(context.Context) (load.Result, error) {
		return func(ctx context.Context) (load.Result, error) { return g.Send(ctx, plan) }
	}
	plan := o.Plan
	if plan.InFlight == 0 {
		plan.InFlight = len(g.Flows) * plan.Burst
	}

	steps := []step{{"connect", g.Connect}}
	switch o.Scenario.Layout {
	case load.Idle:
		return append(steps, step{"hold", func(ctx context.Context) (load.Result, error) { return g.Hold(ctx, o.Duration) }})
	case load.Inboxes:
		return append(steps, step{"away", func(ctx context.Context) (load.Result, error) {
			g.DropReceivers()
			return g.Send(ctx, load.Plan{Messages: o.Clients, InFlight: 100})
		}}, step{"resume", g.Connect})
	default:
		if o.Warmup > 0 {
			warmup := plan
			warmup.Duration = o.Warmup
			steps = append(steps, step{"warmup", send(warmup)})
		}
		return append(steps, step{"send", send(plan)})
	}
}

// explain adds the remedy to the errors that have one.
func explain(ctx context.Context, err error, o Options) error {
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w; start `holdfast dev`, or give a gateway's --url", err)
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("%w; give its authority in --ca-file", err)
	case errors.Is(err, syscall.EMFILE):
		return fmt.Errorf("%w; raise `ulimit -n`, or share the clients among several processes", err)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("%w; a --source must be an address of this machine, and each has some 28,000 ports for one --url", err)
	case errors.Is(err, load.ErrUnauthenticated) && o.Signer.Secret == nil:
		return fmt.Errorf("%w; all but `holdfast dev` need --jwt-secret-file", err)
	default:
		return err
	}
}
