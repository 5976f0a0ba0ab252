package gateway

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/transport/tls13"
)

const metricPrefix = "holdfast_gateway_"

// metrics is what is counted as it happens. Gauges are worked out at each scrape.
type metrics struct {
	closes, tlsHandshakes                          *prometheus.CounterVec
	unavailable, linkErrors, acceptErrors, fetches prometheus.Counter
	handoverErrors, movedIn, movedOut              prometheus.Counter
	commandSeconds, lagSeconds                     prometheus.Histogram
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	with := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: metricPrefix + name, Help: help})
	}
	histogram := func(name, help string) prometheus.Histogram {
		buckets := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}
		return with.NewHistogram(prometheus.HistogramOpts{Name: metricPrefix + name, Help: help, Buckets: buckets})
	}
	moved := with.NewCounterVec(prometheus.CounterOpts{
		Name: metricPrefix + "handover_connections_total", Help: "Connections handed over, by direction.",
	}, []string{"direction"})
	m := &metrics{
		closes: with.NewCounterVec(prometheus.CounterOpts{
			Name: metricPrefix + "closes_total", Help: "Connections closed, by reason.",
		}, []string{"reason"}),
		tlsHandshakes: with.NewCounterVec(prometheus.CounterOpts{
			Name: metricPrefix + "tls_handshakes_total", Help: "Attempts to connect to a port that speaks TLS, by result.",
		}, []string{"result"}),
		movedIn:        moved.WithLabelValues("in"),
		movedOut:       moved.WithLabelValues("out"),
		unavailable:    counter("unavailable_total", "Commands answered UNAVAILABLE because no StateServer served them in time."),
		linkErrors:     counter("link_errors_total", "Links to or from a StateServer that broke, or dropped pushes."),
		acceptErrors:   counter("accept_errors_total", "Failures to accept a connection, as when descriptors run out."),
		handoverErrors: counter("handover_errors_total", "Handovers that this gateway took part in and that failed."),
		fetches:        counter("fetches_total", "Pages fetched for subscriptions that were behind."),
		commandSeconds: histogram("command_duration_seconds", "Time from forwarding commands to their replies, retries included."),
		lagSeconds:     histogram("delivery_lag_seconds", "Time from a StateServer taking a message in to its push arriving, across two clocks."),
	}
	// A series that first appears at 1 would not show in a rate.
	for _, r := range reasons {
		m.closes.WithLabelValues(string(r))
	}
	for _, r := range []reason{reasonClient, reasonLost, reasonHandshake, reasonTLS, reasonOther} {
		m.closes.WithLabelValues(string(r))
	}
	for _, r := range tls13.Results {
		m.tlsHandshakes.WithLabelValues(string(r))
	}
	return m
}

func (m *metrics) countTLS(result tls13.Result) {
	m.tlsHandshakes.WithLabelValues(string(result)).Inc()
}

func (g *Gateway) registerGauges(registerer prometheus.Registerer) {
	gauge := func(name, help string, labels prometheus.Labels, value func() int) {
		promauto.With(registerer).NewGaugeFunc(
			prometheus.GaugeOpts{Name: metricPrefix + name, Help: help, ConstLabels: labels},
			func() float64 { return float64(value()) })
	}
	gauge("connections", "Open client connections.", nil, g.group.Count)
	gauge("max_connections", "The most clients that are let in.", nil, func() int { return g.group.policy.Limit.Max })
	gauge("stateservers", "StateServers that take this gateway's calls.", nil, g.group.pool.Servers)
	gauge("subscriptions_behind", "Subscriptions that are waiting for a page or for their reader.", nil, g.group.subscriptionsBehind)
	gauge("unfinished_bytes", "Memory held by input that is not yet a command.", nil, func() int { return int(g.group.unfinishedBytes()) })
	gauge("lease_mode", "1 while the lease stands for the renewals of sessions and routes.", nil, func() int { return oneIf(g.lease.InLeaseMode()) })
	gauge("handing_over", "1 while connections are moving in or out.", nil, func() int { return oneIf(g.role.Status().GetHandingOver()) })
	if files := g.group.certificate; files != nil {
		gauge("tls_pending_handshakes", "TLS handshakes under way.", nil, g.group.tls.Pending)
		gauge("tls_certificate_expiry_timestamp_seconds", "When the certificate in use expires, in Unix time.", nil,
			func() int { return int(files.Status().Certificate.Leaf.NotAfter.Unix()) })
		gauge("tls_certificate_invalid", "1 while the certificate's files are unusable or out of date.", nil,
			func() int { return oneIf(files.Status().Problem != "") })
	}
	for _, role := range []state.Role{state.Role_ROLE_SERVING, state.Role_ROLE_STANDBY, state.Role_ROLE_DRAINING} {
		labels := prometheus.Labels{"role": strings.ToLower(strings.TrimPrefix(role.String(), "ROLE_"))}
		gauge("role", "1 for the role that the gateway is in.", labels, func() int { return oneIf(g.role.Status().GetRole() == role) })
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (g *loopGroup) subscriptionsBehind() (n int) {
	g.each(func(l *loop) {
		for _, c := range l.conns {
			n += c.subscriptions.Behind()
		}
	})
	return n
}
