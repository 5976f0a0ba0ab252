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

	pageFile, chartFile, dataFile = "performance.md", "performance.svg", "performance.json"
)

// publish puts a run's tables and data, and its chart if it has one, into its suite's part of the docs.
func publish(path, docs string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	r := run{Suite: transportSuite} // for data that names none
	if err := json.Unmarshal(data, &r); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	suite, err := findSuite(r.Suite)
	if err != nil {
		return err
	}
	if err := r.publishable(suite); err != nil {
		return fmt.Errorf("%s is not fit to publish: %w", path, err)
	}

	page, err := os.ReadFile(filepath.Join(docs, pageFile))
	if err != nil {
		return err
	}
	// The generated part of the page lies between these.
	begin, end := "<!-- "+suite.section+": begin -->\n", "<!-- "+suite.section+": end -->\n"
	before, rest, _ := strings.Cut(string(page), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s lacks the lines %q and %q", pageFile, begin, end)
	}
	files := map[string]string{suite.dataFile: string(data)}
	results := fmt.Sprintf("%sEvery round's figures are in [%s](%[2]s).\n", r.markdown(), suite.dataFile)
	if r.Suite == transportSuite {
		files[chartFile] = r.chart()
		results = fmt.Sprintf("![The first table below, as bars](%s)\n\n%s", chartFile, results)
	}
	files[pageFile] = before + begin + results + end + after
	return writeFiles(docs, files)
}

// publishable demands the whole, standard benchmark, so that the docs cannot come to show only the rounds or rows that
// went well.
func (r *run) publishable(suite suite) error {
	switch {
	case r.Rounds < publishableRounds:
		return fmt.Errorf("it has fewer than %d rounds", publishableRounds)
	case len(r.Deviations) > 0:
		return fmt.Errorf("it was run with %s", strings.Join(r.Deviations, " "))
	case suite.against == centrifugo && r.Peer == "":
		return errors.New("it was run without the peer")
	case suite.against == base && r.Base == "":
		return errors.New("it was run without a base")
	}
	passed := map[string]int{}
	for _, s := range r.Samples {
		if s.Error == "" {
			passed[s.Trial]++
		}
	}
	for _, t := range suite.trials {
		want := 1 + len(t.variants)
		if suite.against != "" && t.runsOn(suite.against) {
			want++
		}
		if !t.once {
			want *= r.Rounds
		}
		if passed[t.name] != want {
			return fmt.Errorf("the trial %s passed %d times of %d", t.name, passed[t.name], want)
		}
	}
	return nil
}
