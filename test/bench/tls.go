//go:build linux

package main

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// tlsTrials are trials of the transport again, with both products ending TLS themselves.
var tlsTrials = []trial{
	{name: "idle", run: idle, tls: true},
	{name: "topics", run: saturated(load.Topics), tls: true},
	{name: "direct", run: saturated(load.Direct), tls: true},
	{name: "paced", run: paced, tls: true},
	{name: "resume", run: resume, tls: true},
	{name: "tickets", run: resumeWithTickets, tls: true},
	{name: "flood", run: handshakeLoad, tls: true},
	{name: "handover", run: handover, tls: true, holdfastOnly: true},
}

var tlsRows = []row{
	{label: "RSS for an idle connection, of 15,000", trial: "idle", figure: "rss.servers", unit: bytes, times: 20, limit: new(3000.0)},
	{label: "CPU for a message, 1,000 topics, saturated", trial: "topics", figure: "message", unit: micros, times: 1.5},
	{label: "CPU for a direct message, saturated", trial: "direct", figure: "message", unit: micros, times: 1.5},
	{label: "CPU for a message at 5,000 a second", trial: "paced", figure: "message", unit: micros, times: 1.5},
	{label: "CPU to connect, log in and resume, with a full TLS handshake", trial: "resume", figure: "resume", unit: micros, times: 1},
	{label: "The same with a session ticket", trial: "tickets", figure: "resume", unit: micros, times: 1},
	{label: "p99 latency at 1,000 messages a second", trial: "flood", figure: "alone", unit: millis},
	{label: "The same beside 1,000 stalled handshakes", trial: "flood", figure: "stalled", unit: millis},
	{label: "The same beside a flood of handshakes", trial: "flood", figure: "flood", unit: millis},
	{label: "Gateway upgrade, 15,000 connections: dropped in the worst round", trial: "handover", figure: "dropped", unit: plain, limit: new(0.0), worst: true},
	{label: "Gateway upgrade: longest pause of any round", trial: "handover", figure: "pause", unit: millis, worst: true},
	{label: "Gateway upgrade: time until all have moved", trial: "handover", figure: "moved", unit: seconds},
}

func resumeWithTickets(s *trialRun) {
	s.target.TLS.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	resume(s)
}

// handshakeLoad measures the latency of established clients: alone, beside handshakes that stall after their ClientHello,
// and beside a flood of them.
func handshakeLoad(s *trialRun) {
	gen := s.generator(load.Topics, s.count(200))
	s.connect(gen)
	p99 := func(seconds float64) float64 {
		return s.send(gen, load.Plan{Rate: float64(s.count(1000)), Duration: s.seconds(seconds)}).Latency.P99
	}
	p99(1)
	s.figures["alone"] = p99(5)

	addr, hello := strings.Split(s.target.URLs[0], "/")[2], clientHello(s.target.TLS)
	var stalled []net.Conn
	for range s.count(1000) {
		conn, err := beginHandshake(addr, hello)
		testenv.Check(s.t, err)
		stalled = append(stalled, conn)
	}
	s.figures["stalled"] = p99(5)
	for _, conn := range stalled {
		conn.Close()
	}

	var flood errgroup.Group
	var answered atomic.Int64
	for end, n := time.Now().Add(s.seconds(5)), 0; n < s.count(100); n++ {
		flood.Go(func() error {
			for ; time.Now().Before(end); answered.Add(1) {
				conn, err := beginHandshake(addr, hello)
				if err != nil {
					return err
				}
				conn.Close()
			}
			return nil
		})
	}
	s.figures["flood"] = p99(5)
	testenv.Check(s.t, flood.Wait())
	s.figures["flood.rate"] = float64(answered.Load()) / s.seconds(5).Seconds()
}

// clientHello returns a client's first record. Sending it again and again costs the server far more than it costs us.
func clientHello(config *tls.Config) []byte {
	client, server := net.Pipe()
	defer server.Close()
	go func() { _ = tls.Client(client, config).Handshake() }()
	buf := make([]byte, 16<<10)
	n, _ := server.Read(buf)
	return buf[:n]
}

// beginHandshake returns a connection on which the server has begun to answer a ClientHello. Closing it resets it.
func beginHandshake(addr string, hello []byte) (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", addr, waitLimit)
	if err != nil {
		return nil, err
	}
	_, writeErr := conn.Write(hello)
	err = errors.Join(writeErr, conn.(*net.TCPConn).SetLinger(0), conn.SetDeadline(time.Now().Add(waitLimit)))
	_, readErr := conn.Read(make([]byte, 1))
	return conn, errors.Join(err, readErr)
}
