//go:build linux

package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A suite is the trials that are run and published together. Each has its own part of the page and its own data file,
// so that publishing one leaves the others' figures, and their provenance, as they are.
type suite struct {
	trials []trial
	// against is what a run must have measured beside Holdfast, to be published. It is empty if the trials
	// compare Holdfast only with itself.
	against product
	// section names the part of the page, as in "<!-- results: begin -->".
	section, dataFile string
}

const transportSuite, conversationsSuite, archiveSuite, tlsSuite = "transport", "conversations", "archive", "tls"

var suites = map[string]suite{
	transportSuite:     {trials, centrifugo, "results", dataFile},
	conversationsSuite: {conversationTrials, base, "conversations", "performance-conversations.json"},
	archiveSuite:       {archiveTrials, "", "archive", "performance-archive.json"},
	tlsSuite:           {tlsTrials, centrifugo, "tls", "performance-tls.json"},
}

func suiteNames() string { return strings.Join(slices.Sorted(maps.Keys(suites)), " or ") }

func findSuite(name string) (suite, error) {
	s, ok := suites[name]
	if !ok {
		return s, fmt.Errorf("there is no suite %q; choose %s", name, suiteNames())
	}
	return s, nil
}

func (s suite) trialNames() (names []string) {
	for _, t := range s.trials {
		names = append(names, t.name)
	}
	return names
}

// runsOn reports whether the trial can measure a product.
func (t trial) runsOn(p product) bool {
	return (p != centrifugo || !t.holdfastOnly) && (p != base || !t.withoutBase)
}
