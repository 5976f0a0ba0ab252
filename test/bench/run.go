//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// A run is the raw data from which the table and the chart are made.
type run struct {
	Suite   string  `json:"suite"`
	Date    string  `json:"date"`
	Seconds float64 `json:"seconds"`

	CPU       string  `json:"cpu"`
	Cores     int     `json:"cores"`
	MemoryGiB float64 `json:"memory_gib"`
	Kernel    string  `json:"kernel"`
	Go        string  `json:"go"`
	Holdfast  string  `json:"holdfast"`
	Peer      string  `json:"centrifugo,omitempty"`
	Base      string  `json:"base,omitempty"`
	Redis     string  `json:"redis"`
	Postgres  string  `json:"postgres,omitempty"`

	Rounds int `json:"rounds"`
	// Deviations are the flags that made this other than the benchmark in the docs.
	Deviations []string `json:"deviations,omitempty"`
	Samples    []sample `json:"samples"`
}

// A sample is one trial on one product. It has figures or an error.
type sample struct {
	Trial   string             `json:"trial"`
	Product product            `json:"product"`
	Round   int                `json:"round"`
	Seconds float64            `json:"seconds"`
	Figures map[string]float64 `json:"figures,omitempty"`
	Error   string             `json:"error,omitempty"`
}

func (s sample) String() string {
	var line strings.Builder
	fmt.Fprintf(&line, "round %d  %-8s  %-10s %3.0fs ", s.Round, s.Trial, s.Product, s.Seconds)
	if s.Error != "" {
		fmt.Fprint(&line, " FAILED: ", s.Error)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Figures)) {
		fmt.Fprintf(&line, " %s=%s", name, number(s.Figures[name]))
	}
	return line.String()
}

// describe starts a run with what it is made on.
func describe(ctx context.Context, s settings) (*run, error) {
	var errs []error
	text := func(content []byte, err error) string {
		errs = append(errs, err)
		return strings.TrimSpace(string(content))
	}
	version := func(program, arg, label string) string {
		output := text(exec.CommandContext(ctx, program, arg).Output())
		word, _, _ := strings.Cut(lineAfter(output, label), " ")
		if word == "" {
			errs = append(errs, fmt.Errorf("%s %s does not print %q and a version", program, arg, label))
		}
		return word
	}
	memoryKiB, err := fileNumber("/proc/meminfo", "MemTotal:")
	r := &run{
		Suite:     s.suite,
		Date:      time.Now().UTC().Format(time.DateOnly),
		CPU:       cmp.Or(strings.TrimPrefix(lineAfter(text(os.ReadFile("/proc/cpuinfo")), "model name"), ": "), runtime.GOARCH),
		Cores:     runtime.NumCPU(),
		MemoryGiB: memoryKiB / (1 << 20),
		Go:        strings.TrimPrefix(runtime.Version(), "go"),
		Holdfast:  version(s.holdfast, "version", "holdfast "),
		Redis:     version(s.redis, "--version", "v="),
		Rounds:    s.rounds,
	}
	r.Kernel, _, _ = strings.Cut(text(os.ReadFile("/proc/sys/kernel/osrelease")), "-")
	if s.peer != "" {
		r.Peer = version(s.peer, "version", "Centrifugo ")
	}
	if s.postgres != "" {
		r.Postgres = version(s.postgres, "--version", "(PostgreSQL) ")
	}

	if s.scale != 1 {
		r.Deviations = append(r.Deviations, fmt.Sprint("--scale ", s.scale))
	}
	if s.base != "" {
		r.Base = version(s.base, "version", "holdfast ")
		if suites[s.suite].against != base {
			r.Deviations = append(r.Deviations, "--base "+r.Base)
		}
	}
	if s.profile {
		r.Deviations = append(r.Deviations, "--profile")
	}
	r.Deviations = slices.Concat(r.Deviations, s.gatewayFlags, s.stateserverFlags)
	return r, errors.Join(append(errs, err)...)
}

// rounds returns a figure from each round that has it, in order.
func (r *run) rounds(p product, trial, figure string) (values []float64) {
	for _, s := range r.Samples {
		if value, ok := s.Figures[figure]; ok && s.Product == p && s.Trial == trial {
			values = append(values, value)
		}
	}
	return values
}

// median returns a figure's median over the rounds, and false if no round has it.
func (r *run) median(p product, trial, figure string) (float64, bool) {
	values := r.rounds(p, trial, figure)
	if len(values) == 0 {
		return 0, false
	}
	return median(values), true
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (r *run) save(dir string) error {
	data, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return writeFiles(dir, map[string]string{"run.json": string(data) + "\n", "table.md": r.markdown(), "chart.svg": r.chart()})
}

func writeFiles(dir string, files map[string]string) error {
	var errs []error
	for name, content := range files {
		errs = append(errs, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return errors.Join(errs...)
}
