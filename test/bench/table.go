//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A row is one figure of one trial. Less is better in all of them.
type row struct {
	label, trial, figure string
	unit                 unit
	// The target, if there is one: the peer's figure is at least times ours, ours is at most limit, or both.
	times float64
	limit *float64
	worst bool // ours is that of the worst round, since the target says "never"
}

var rows = []row{
	{label: "RSS for an idle connection, of 15,000", trial: "idle", figure: "rss.servers", unit: bytes, times: 20},
	{label: "RSS for an idle connection, with Redis's", trial: "idle", figure: "rss", unit: bytes},
	{label: "CPU to hold an idle connection for a second", trial: "idle", figure: "hold", unit: micros, times: 3},
	{label: "CPU for a message, 1,000 topics, saturated", trial: "topics", figure: "message", unit: micros, times: 1.7},
	{label: "CPU for a direct message, saturated", trial: "direct", figure: "message", unit: micros, times: 2},
	{label: "CPU for a message at 5,000 a second", trial: "paced", figure: "message", unit: micros, times: 1.5},
	{label: "p50 latency at 5,000 a second", trial: "paced", figure: "p50", unit: millis, times: 1},
	{label: "p99 of the generator's own lag, which is part of the next", trial: "paced", figure: "lag.p99", unit: millis},
	{label: "p99 latency at 5,000 a second", trial: "paced", figure: "p99", unit: millis, times: 3},
	{label: "CPU for a delivery to 5,000 subscribers, paced", trial: "fanout", figure: "single", unit: micros, times: 1.2},
	{label: "CPU for a delivery to 5,000, in bursts of 20", trial: "fanout", figure: "burst", unit: micros, times: 10},
	{label: "CPU to connect, log in and resume", trial: "resume", figure: "resume", unit: micros, times: 2},
	{label: "Redis memory for a stored message", trial: "storage", figure: "message", unit: bytes, limit: new(350.0)},
	{label: "Redis memory for an offline user with one message", trial: "storage", figure: "offline", unit: bytes, limit: new(1500.0)},
	{label: "Gateway upgrade, 15,000 connections: dropped in the worst round", trial: "handover", figure: "dropped", unit: plain, limit: new(0.0), worst: true},
	{label: "Gateway upgrade: longest pause of any round", trial: "handover", figure: "pause", unit: millis, limit: new(100.0), worst: true},
	{label: "Gateway upgrade: time until all have moved", trial: "handover", figure: "moved", unit: seconds, limit: new(3.0)},
}

var sizes = []struct{ trial, label string }{{"small", "1,500 connections"}, {"large", "15,000"}, {"four", "60,000 on four gateways"}}

// growthRows are figures that the trials of all sizes have.
var growthRows = []row{
	{label: "RSS for a connection", figure: "rss.servers", unit: bytes},
	{label: "CPU for a login", figure: "login", unit: micros},
	{label: "CPU for a direct message", figure: "message", unit: micros},
}

// tolerance is the percentage by which a cost may rise with size, or a shard exceed the mean.
const tolerance = 20.0

var groupRows = []row{
	{label: "CPU for a user in no group", trial: "groups", figure: "none", unit: micros},
	{label: "CPU for a user in 100 quiet groups, at the same gateway", trial: "groups", figure: "same", unit: micros},
	{label: "The same, against the user in none", trial: "groups", figure: "same.times", unit: times, limit: new(3.0)},
	{label: "CPU for a user in 100 quiet groups, at another gateway", trial: "groups", figure: "other", unit: micros},
	{label: "That, against the user in none", trial: "groups", figure: "other.times", unit: times, limit: new(3.0)},
}

var otherRows = []row{
	{label: "Busiest of three Redis shards, over the mean: commands", trial: "shards", figure: "commands", unit: percent, limit: new(tolerance)},
	{label: "Busiest shard: CPU", trial: "shards", figure: "cpu", unit: percent, limit: new(tolerance)},
	{label: "Busiest shard: memory", trial: "shards", figure: "memory", unit: percent, limit: new(tolerance)},
	{label: "Kernel memory for an idle socket", trial: "four", figure: "kernel", unit: bytes},
}

var conversationRows = []row{
	{label: "Size of a first screen, with 2,000 peers and 9,000 unread", trial: "screen", figure: "busy.bytes", unit: bytes, limit: new(64000.0)},
	{label: "CPU for that screen", trial: "screen", figure: "busy", unit: micros},
	{label: "CPU for a first screen, with 30 peers and 30 unread", trial: "screen", figure: "light", unit: micros},
	{label: "The first against the second", trial: "screen", figure: "times", unit: times, limit: new(2.0)},
	{label: "CPU for a mark in a group of 1,000", trial: "marks", figure: "large", unit: micros},
	{label: "CPU for a mark in a group of 3", trial: "marks", figure: "small", unit: micros},
	{label: "The large group against the small", trial: "marks", figure: "times", unit: times, limit: new(1 + tolerance/100)},
	{label: "Redis memory for a conversation row", trial: "rows", figure: "row", unit: bytes, limit: new(200.0)},
}

// messageRows are the costs that conversations may raise by messageTolerance percent over the base's.
var messageRows = []row{
	{label: "CPU for a direct message", trial: "direct", figure: "message", unit: micros},
	{label: "CPU for a direct message between full inboxes", trial: "full", figure: "message", unit: micros},
	{label: "CPU for a message to a group of 3", trial: "group", figure: "message", unit: micros},
}

const messageTolerance = 10.0

type unit string

const (
	plain   unit = ""
	bytes   unit = " B"
	micros  unit = " µs"
	millis  unit = " ms"
	seconds unit = " s"
	percent unit = "%"
	times   unit = "×"
)

func (u unit) format(v float64) string {
	if u == bytes && math.Abs(v) >= 1e6 {
		return number(v/1e6) + " MB"
	}
	if u == bytes && math.Abs(v) >= 1000 {
		return number(v/1000) + " kB"
	}
	return number(v) + string(u)
}

// number keeps three significant digits, and all of the whole part.
func number(v float64) string {
	if v == 0 {
		return "0"
	}
	decimals := max(2-int(math.Floor(math.Log10(math.Abs(v)))), 0)
	text := strconv.FormatFloat(v, 'f', decimals, 64)
	if decimals > 0 {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// A comparison is a row with its medians.
type comparison struct {
	row
	ours, theirs float64
	compared     bool // the other product has a figure
}

// compare sets Holdfast's figures beside another product's. It leaves out the rows that the run did not measure.
func (r *run) compare(other product, rows []row) (measured []comparison) {
	figure := func(p product, row row) (float64, bool) {
		value, ok := r.median(p, row.trial, row.figure)
		if ok && row.worst {
			value = slices.Max(r.rounds(p, row.trial, row.figure))
		}
		return value, ok
	}
	for _, row := range rows {
		if ours, ok := figure(holdfast, row); ok {
			theirs, compared := figure(other, row)
			measured = append(measured, comparison{row, ours, theirs, compared})
		}
	}
	return measured
}

func (c comparison) ratio() string { return number(c.theirs/c.ours) + "×" }

// spread gives the least and the greatest ratio of a round, in which the two ran back to back.
func (r *run) spread(dividend, divisor product, row row) string {
	ratios, divisors := r.rounds(dividend, row.trial, row.figure), r.rounds(divisor, row.trial, row.figure)
	if len(ratios) < 2 || len(ratios) != len(divisors) || slices.Contains(divisors, 0) {
		return ""
	}
	for i := range ratios {
		ratios[i] /= divisors[i]
	}
	return number(slices.Min(ratios)) + "–" + number(slices.Max(ratios))
}

// judge returns the target and the result, where there are any.
func (c comparison) judge() (target, result string) {
	switch {
	case c.limit != nil && c.times > 0:
		if c.compared {
			result = verdict(c.ours <= *c.limit && c.theirs >= c.times*c.ours)
		}
		return "≥ " + number(c.times) + "×, ≤ " + c.unit.format(*c.limit), result
	case c.limit != nil:
		return "≤ " + c.unit.format(*c.limit), verdict(c.ours <= *c.limit)
	case c.times == 0:
		return "", ""
	case c.compared:
		result = verdict(c.theirs >= c.times*c.ours)
	}
	return "≥ " + number(c.times) + "×", result
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

func (r *run) markdown() string {
	switch r.Suite {
	case conversationsSuite:
		return r.conversationTables() + r.provenance()
	case archiveSuite:
		return r.archiveTables() + r.provenance()
	case tlsSuite:
		var out strings.Builder
		r.writePeerTable(&out, tlsRows)
		return out.String() + r.provenance()
	default:
		return r.transportTables() + r.provenance()
	}
}

func (r *run) conversationTables() string {
	var out strings.Builder
	writeTable(&out, []string{"Conversations", "Holdfast", "Target", "Result"}, r.ownLines(conversationRows))

	var lines [][]string
	for _, c := range r.compare(base, messageRows) {
		theirs, change, result := "", "", ""
		if c.compared {
			percentage := 100 * (c.ours/c.theirs - 1)
			theirs, change = c.unit.format(c.theirs), fmt.Sprintf("%+.1f%%", percentage)
			result = verdict(percentage <= messageTolerance)
		}
		target := "≤ +" + percent.format(messageTolerance)
		lines = append(lines, []string{c.label, c.unit.format(c.ours), theirs, change, r.changes(c.row), target, result})
	}
	writeTable(&out, []string{"Against the base", "Holdfast", "Base", "Change", "By round", "Target", "Result"}, lines)
	return out.String()
}

// changes gives the least and the greatest change from the base in a round.
func (r *run) changes(row row) string {
	changes, theirs := r.rounds(holdfast, row.trial, row.figure), r.rounds(base, row.trial, row.figure)
	if len(changes) < 2 || len(changes) != len(theirs) {
		return ""
	}
	for i := range changes {
		changes[i] = 100 * (changes[i]/theirs[i] - 1)
	}
	return fmt.Sprintf("%+.0f%% to %+.0f%%", slices.Min(changes), slices.Max(changes))
}

func (r *run) writePeerTable(out *strings.Builder, rows []row) {
	var lines [][]string
	for _, c := range r.compare(centrifugo, rows) {
		theirs, ratio := "", ""
		if c.compared {
			theirs, ratio = c.unit.format(c.theirs), c.ratio()
		}
		target, result := c.judge()
		lines = append(lines, []string{c.label, c.unit.format(c.ours), theirs, ratio, r.spread(centrifugo, holdfast, c.row), target, result})
	}
	writeTable(out, []string{"Less is better", "Holdfast", "Centrifugo", "Ratio", "By round", "Target", "Result"}, lines)
}

func (r *run) transportTables() string {
	var out strings.Builder
	r.writePeerTable(&out, rows)
	writeTable(&out, []string{"Growth", sizes[0].label, sizes[1].label, sizes[2].label, "Target", "Result"}, r.growthLines())

	writeTable(&out, []string{"Connecting, logging in and resuming", "Holdfast", "Target", "Result"}, r.ownLines(groupRows))
	writeTable(&out, []string{"Shards and sockets", "Holdfast", "Target", "Result"}, r.ownLines(otherRows))

	var lines [][]string
	for _, c := range r.compare(base, slices.Concat(rows, growthRowsBySize(), groupRows)) {
		if c.compared && c.ours > 0 { // A ratio to 0 says nothing.
			lines = append(lines, []string{c.label, c.unit.format(c.ours), c.unit.format(c.theirs), c.ratio(), r.spread(base, holdfast, c.row)})
		}
	}
	writeTable(&out, []string{"Against the base", "Holdfast", "Base", "Ratio", "By round"}, lines)
	return out.String()
}

// ownLines shows rows that the peer has no figure for.
func (r *run) ownLines(rows []row) (lines [][]string) {
	for _, c := range r.compare(centrifugo, rows) {
		target, result := c.judge()
		lines = append(lines, []string{c.label, c.unit.format(c.ours), target, result})
	}
	return lines
}

// growthRowsBySize returns a row for each of growthRows in each of its trials.
func growthRowsBySize() (rows []row) {
	for _, r := range growthRows {
		for _, size := range sizes {
			rows = append(rows, row{label: r.label + ", " + size.label, trial: size.trial, figure: r.figure, unit: r.unit})
		}
	}
	return rows
}

// growthLines shows each size with its change from the one before.
func (r *run) growthLines() (lines [][]string) {
	for _, row := range growthRows {
		line := []string{row.label}
		var previous float64
		var changes []float64
		for _, size := range sizes {
			value, ok := r.median(holdfast, size.trial, row.figure)
			cell := ""
			if ok {
				cell = row.unit.format(value)
			}
			if ok && previous > 0 {
				change := 100 * (value/previous - 1)
				cell, changes = fmt.Sprintf("%s (%+.0f%%)", cell, change), append(changes, change)
			}
			line, previous = append(line, cell), value
		}
		result := ""
		if len(changes) > 0 {
			result = verdict(slices.Max(changes) <= tolerance)
		}
		if strings.Join(line[1:], "") != "" {
			lines = append(lines, append(line, "≤ +"+percent.format(tolerance)+" a step", result))
		}
	}
	return lines
}

// writeTable right-aligns all but the first and last columns.
func writeTable(out *strings.Builder, heading []string, lines [][]string) {
	if len(lines) == 0 {
		return
	}
	rule := slices.Repeat([]string{"---:"}, len(heading))
	rule[0], rule[len(rule)-1] = "---", "---"
	for _, cells := range append([][]string{heading, rule}, lines...) {
		fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
	}
	out.WriteString("\n")
}

func (r *run) provenance() string {
	rounds, peer := "One round", ""
	if r.Rounds > 1 {
		rounds = fmt.Sprintf("Medians of %d rounds", r.Rounds)
	}
	if r.Peer != "" {
		peer = ", Centrifugo " + r.Peer
	}
	if r.Base != "" {
		peer += ", the base " + r.Base
	}
	if r.Postgres != "" {
		peer += ", PostgreSQL " + r.Postgres
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s of `make bench` on %s: %s, %d cores, %.0f GiB, Linux %s.\nHoldfast %s (Go %s)%s, Redis %s.\n",
		rounds, r.Date, r.CPU, r.Cores, r.MemoryGiB, r.Kernel, r.Holdfast, r.Go, peer, r.Redis)
	if len(r.Deviations) > 0 {
		fmt.Fprintf(&text, "**Not the standard benchmark:** `%s`\n", strings.Join(r.Deviations, " "))
	}
	for _, s := range r.Samples {
		if s.Error != "" {
			fmt.Fprintf(&text, "**Failed:** %s on %s, round %d.\n", s.Trial, s.Product, s.Round)
		}
	}
	return text.String()
}
