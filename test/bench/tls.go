//go:build linux

package main

import (
	"crypto/tls"

	"github.com/holdfast-im/holdfast/internal/load"
)

// tlsTrials are trials of the transport again, with both products ending TLS themselves.
var tlsTrials = []trial{
	{name: "idle", run: idle, tls: true},
	{name: "topics", run: saturated(load.Topics), tls: true},
	{name: "direct", run: saturated(load.Direct), tls: true},
	{name: "paced", run: paced, tls: true},
	{name: "resume", run: resume, tls: true},
	{name: "tickets", run: resumeWithTickets, tls: true},
	{name: "handover", run: handover, tls: true, holdfastOnly: true},
}

var tlsRows = []row{
	{label: "RSS for an idle connection, of 15,000", trial: "idle", figure: "rss.servers", unit: bytes, times: 20, limit: new(3000.0)},
	{label: "CPU for a message, 1,000 topics, saturated", trial: "topics", figure: "message", unit: micros, times: 1.5},
	{label: "CPU for a direct message, saturated", trial: "direct", figure: "message", unit: micros, times: 1.5},
	{label: "CPU for a message at 5,000 a second", trial: "paced", figure: "message", unit: micros, times: 1.5},
	{label: "CPU to connect, log in and resume, with a full TLS handshake", trial: "resume", figure: "resume", unit: micros, times: 1},
	{label: "The same with a session ticket", trial: "tickets", figure: "resume", unit: micros, times: 1},
	{label: "Gateway upgrade, 15,000 connections: dropped in the worst round", trial: "handover", figure: "dropped", unit: plain, limit: new(0.0), worst: true},
	{label: "Gateway upgrade: longest pause of any round", trial: "handover", figure: "pause", unit: millis, worst: true},
	{label: "Gateway upgrade: time until all have moved", trial: "handover", figure: "moved", unit: seconds},
}

func resumeWithTickets(s *trialRun) {
	s.target.TLS.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	resume(s)
}
