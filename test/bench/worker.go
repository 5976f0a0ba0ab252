//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/holdfast-im/holdfast/internal/bench"
)

// One process cannot open enough sockets for four gateways, so this program
// starts copies of itself as workers, and talks to them in lines of JSON.
const workerCommand = "worker"

// A job is the first thing that a worker reads. Then come loads to send, or null
// to connect, and it answers each with an outcome.
type job struct {
	Target bench.Config
	Layout bench.Layout
	Size   int
}

type outcome struct {
	Sent  int64
	Error string
}

// work is a worker's life.
func work(ctx context.Context, in io.Reader, out io.Writer) error {
	orders, outcomes := json.NewDecoder(in), json.NewEncoder(out)
	var j job
	if err := orders.Decode(&j); err != nil {
		return err
	}
	j.Target.Dialect = bench.Holdfast()
	fleet := bench.NewFleet(j.Target, j.Layout, j.Size)
	defer fleet.Close()

	for {
		var load *bench.Load
		if err := orders.Decode(&load); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var result bench.Result
		var err error
		if load == nil {
			result, err = fleet.Connect(ctx)
		} else {
			result, err = fleet.Send(ctx, *load)
		}
		answer := outcome{Sent: result.Sent}
		if err != nil {
			answer.Error = err.Error()
		}
		if err := outcomes.Encode(answer); err != nil {
			return err
		}
	}
}

type worker struct {
	*process
	orders   io.Writer
	outcomes *json.Decoder
}

// A crew is workers that each have a fleet of their own.
type crew []*worker

// hire starts workers. Even on an error, the caller must dismiss them.
func hire(count int, j job) (c crew, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	for range count {
		cmd := exec.Command(self, workerCommand)
		cmd.Stderr = os.Stderr
		orders, inErr := cmd.StdinPipe()
		outcomes, outErr := cmd.StdoutPipe()
		if err := errors.Join(inErr, outErr); err != nil {
			return c, err
		}
		p, err := startProcess(workerCommand, cmd)
		if err != nil {
			return c, err
		}
		c = append(c, &worker{p, orders, json.NewDecoder(outcomes)})
		if err := json.NewEncoder(orders).Encode(j); err != nil {
			return c, err
		}
	}
	return c, nil
}

// run has all workers send a load at once, or connect if it is nil, and returns
// how many messages they sent.
func (c crew) run(ctx context.Context, load *bench.Load) (sent int64, err error) {
	defer context.AfterFunc(ctx, c.dismiss)()
	for _, w := range c {
		if err := json.NewEncoder(w.orders).Encode(load); err != nil {
			return 0, fmt.Errorf("instruct a worker: %w", err)
		}
	}
	for _, w := range c {
		var o outcome
		if err := w.outcomes.Decode(&o); err != nil {
			return 0, fmt.Errorf("hear from a worker: %w", err)
		}
		if o.Error != "" {
			return 0, errors.New(o.Error)
		}
		sent += o.Sent
	}
	return sent, nil
}

func (c crew) dismiss() {
	for _, w := range c {
		w.kill()
	}
}
