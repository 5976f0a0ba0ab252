//go:build linux

package main

import (
	"cmp"
	"strings"
)

// An overhead is a figure with the archive, whose limit is a multiple of the same figure without.
type overhead struct {
	row
	with product // holdfast, if it is empty
}

var overheads = []overhead{
	{row: row{label: "CPU for a direct message, saturated", trial: "direct", figure: "message", unit: micros, limit: new(1.5)}},
	{row: row{label: "CPU for a direct message at 5,000 a second", trial: "paced", figure: "message", unit: micros, limit: new(1.5)}},
	{row: row{label: "p50 latency at 5,000 a second", trial: "paced", figure: "p50", unit: millis}},
	{row: row{label: "p99 latency at 5,000 a second", trial: "paced", figure: "p99", unit: millis, limit: new(1.2)}},
	{row: row{label: "The same while PostgreSQL is down", trial: "paced", figure: "p99", unit: millis, limit: new(1.2)}, with: archiveDown},
}

var lagRows = []row{
	{label: "Greatest lag of any round", trial: "paced", figure: "archive.lag", unit: seconds, limit: new(lagTarget), worst: true},
	{label: "Time to catch up after a minute's outage (one run)", trial: "outage", figure: "catchup", unit: seconds, limit: new(catchUpLimit.Seconds())},
	{label: "p99 latency through that outage and the catching up", trial: "outage", figure: "p99", unit: millis},
}

var archiveGrowthRows = []row{
	{label: "Median time for an old page, at 1 million rows", trial: "pages", figure: "small", unit: millis},
	{label: "The same at 10 million", trial: "pages", figure: "large", unit: millis},
	{label: "10 million rows against 1 million", trial: "pages", figure: "times", unit: times, limit: new(1.5)},
	{label: "Redis memory for 1,000 users, all active", trial: "memory", figure: "few", unit: bytes},
	{label: "Redis memory for 100,000 users, of whom 1,000 are active", trial: "memory", figure: "many", unit: bytes},
	{label: "100,000 users against 1,000", trial: "memory", figure: "times", unit: times, limit: new(2.0)},
}

var postgresRows = []row{
	{label: "CPU for a direct message, saturated: PostgreSQL's share", trial: "direct", figure: "message." + rolePostgres, unit: micros},
	{label: "Disk for a stored message, with its indexes", trial: "direct", figure: "disk", unit: bytes},
	{label: "Write-ahead log for a stored message", trial: "direct", figure: "wal", unit: bytes},
}

func (r *run) archiveTables() string {
	var out strings.Builder
	writeTable(&out, []string{"Less is better", "With the archive", "Without", "Ratio", "By round", "Target", "Result"}, r.overheadLines())
	writeTable(&out, []string{"At 5,000 direct messages a second", "Holdfast", "Target", "Result"}, r.ownLines(lagRows))
	writeTable(&out, []string{"Growth (one run)", "Holdfast", "Target", "Result"}, r.ownLines(archiveGrowthRows))
	writeTable(&out, []string{"For sizing", "Holdfast", "Target", "Result"}, r.ownLines(postgresRows))
	return out.String()
}

func (r *run) overheadLines() (lines [][]string) {
	for _, o := range overheads {
		p := cmp.Or(o.with, holdfast)
		with, hasWith := r.median(p, o.trial, o.figure)
		without, hasWithout := r.median(withoutArchive, o.trial, o.figure)
		if !hasWith || !hasWithout {
			continue
		}
		target, result := "", ""
		if o.limit != nil {
			target, result = "≤ "+times.format(*o.limit), verdict(with <= *o.limit*without)
		}
		lines = append(lines, []string{
			o.label, o.unit.format(with), o.unit.format(without), times.format(with / without),
			r.spread(p, withoutArchive, o.row), target, result,
		})
	}
	return lines
}
