//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// workerCommand runs this program as a worker, which is given orders in lines of JSON. One process cannot open enough
// sockets for four gateways.
const workerCommand = "worker"

// A job is the first thing that a worker reads. Then come plans to send by, or null to connect, and it answers each
// with an outcome.
type job struct {
	Target load.Config
	Layout load.Layout
	Size   int
}

type outcome struct {
	Sent  int64
	Error string
}

// work is the main function of a worker.
func work(ctx context.Context, in io.Reader, out io.Writer) error {
	orders, outcomes := json.NewDecoder(in), json.NewEncoder(out)
	var j job
	if err := orders.Decode(&j); err != nil {
		return err
	}
	gen := load.New(j.Target).Arrange(j.Layout, j.Size)
	defer gen.Close()

	for {
		var plan *load.Plan
		if err := orders.Decode(&plan); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var result load.Result
		var err error
		if plan == nil {
			result, err = gen.Connect(ctx)
		} else {
			result, err = gen.Send(ctx, *plan)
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

// startWorkers starts workers that each have a generator of their own. The function that it returns has all of them
// send by a plan at once, or connect if it is nil, and returns how many messages they sent.
func (s *trialRun) startWorkers(count int, j job) func(*load.Plan) float64 {
	self, err := os.Executable()
	testenv.Check(s.t, err)
	var inputs []io.Writer
	var outputs []*json.Decoder
	for range count {
		cmd := exec.CommandContext(s.t.Context(), self, workerCommand)
		in, inErr := cmd.StdinPipe()
		out, outErr := cmd.StdoutPipe()
		testenv.Check(s.t, errors.Join(inErr, outErr))
		testenv.StartCmd(s.t, cmd)
		inputs, outputs = append(inputs, in), append(outputs, json.NewDecoder(out))
	}
	orders := json.NewEncoder(io.MultiWriter(inputs...))
	testenv.Check(s.t, orders.Encode(j))

	return func(plan *load.Plan) (sent float64) {
		testenv.Check(s.t, orders.Encode(plan))
		for _, output := range outputs {
			var o outcome
			if err := output.Decode(&o); err != nil || o.Error != "" {
				s.t.Fatalf("a worker failed: %s", cmp.Or(o.Error, fmt.Sprint(err)))
			}
			sent += float64(o.Sent)
		}
		return sent
	}
}
