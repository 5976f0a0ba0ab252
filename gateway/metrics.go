package gateway

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	closes      *prometheus.CounterVec
	unavailable prometheus.Counter
	moved       *prometheus.CounterVec
}

func newMetrics(g *Gateway, registerer prometheus.Registerer) *metrics {
	with := promauto.With(registerer)
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "holdfast_gateway_connections", Help: "Open client connections.",
	}, func() float64 { return float64(g.connections()) })
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "holdfast_gateway_stateservers", Help: "StateServers that take this gateway's calls.",
	}, func() float64 { return float64(g.pool.Servers()) })
	return &metrics{
		closes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "holdfast_gateway_closes_total", Help: "Connections closed, by reason.",
		}, []string{"reason"}),
		unavailable: with.NewCounter(prometheus.CounterOpts{
			Name: "holdfast_gateway_unavailable_total", Help: "Commands answered UNAVAILABLE because no StateServer served them in time.",
		}),
		moved: with.NewCounterVec(prometheus.CounterOpts{
			Name: "holdfast_gateway_handover_connections_total", Help: "Connections handed over, by direction: in or out.",
		}, []string{"direction"}),
	}
}
