//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	publishableRounds = 3

	// The generated part of the page lies between these.
	resultsBegin, resultsEnd = "<!-- results: begin -->\n", "<!-- results: end -->\n"

	pageFile, chartFile, dataFile = "performance.md", "performance.svg", "performance.json"
)

// publish puts a run's table, chart and data into the docs.
func publish(path, docs string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var r run
	if err := json.Unmarshal(data, &r); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	if err := r.publishable(); err != nil {
		return fmt.Errorf("%s is not fit to publish: %w", path, err)
	}

	page, err := os.ReadFile(filepath.Join(docs, pageFile))
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), resultsBegin)
	_, after, found := strings.Cut(rest, resultsEnd)
	if !found {
		return fmt.Errorf("%s lacks the lines %q and %q", pageFile, resultsBegin, resultsEnd)
	}
	results := fmt.Sprintf("![The first table below, as bars](%s)\n\n%sEvery round's figures are in [%[3]s](%[3]s).\n", chartFile, r.markdown(), dataFile)
	return writeFiles(docs, map[string]string{
		pageFile:  before + resultsBegin + results + resultsEnd + after,
		chartFile: r.chart(),
		dataFile:  string(data),
	})
}

// publishable demands the whole, standard benchmark, so that the docs cannot come to show only the rounds or rows that
// went well.
func (r *run) publishable() error {
	switch {
	case r.Rounds < publishableRounds:
		return fmt.Errorf("it has fewer than %d rounds", publishableRounds)
	case len(r.Deviations) > 0:
		return fmt.Errorf("it was run with %s", strings.Join(r.Deviations, " "))
	case r.Peer == "":
		return errors.New("it was run without the peer")
	}
	passed := map[string]int{}
	for _, s := range r.Samples {
		if s.Error == "" {
			passed[s.Trial]++
		}
	}
	for _, t := range trials {
		want := 2 * r.Rounds
		if t.holdfastOnly {
			want = r.Rounds
		}
		if passed[t.name] != want {
			return fmt.Errorf("the trial %s passed %d times of %d", t.name, passed[t.name], want)
		}
	}
	return nil
}
