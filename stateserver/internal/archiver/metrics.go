package archiver

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

type metrics struct {
	entries, missed, restores, evictions, putBack, diverged prometheus.Counter
}

func newMetrics(a *Archiver, registry prometheus.Registerer) *metrics {
	const prefix = "holdfast_stateserver_archive_"
	factory := promauto.With(registry)
	gauge := func(name, help string, value func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + name, Help: help}, value)
	}
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: prefix + name, Help: help})
	}

	gauge("lag_seconds", "The age of the oldest entry that this StateServer has yet to archive, or 0.", func() float64 { return a.lag().Seconds() })
	gauge("pending_streams", "Streams of which this StateServer has something to archive.", func() float64 { return float64(a.queue.size()) })
	gauge("up", "1 if the archive can be read and written.", func() float64 {
		if a.problem() != "" {
			return 0
		}
		return 1
	})
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: prefix + "refused_total", Help: "Writes that were refused because too much of their stream is waiting to be archived.",
	}, func() float64 { return float64(stream.BacklogRefusals()) })
	rewinds := factory.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "rewinds_total",
		Help: "Streams in which Redis had gone back in time, by whether the archive's part was put back, or Redis had gone on differently.",
	}, []string{"outcome"})
	return &metrics{
		entries:   counter("entries_total", "Entries archived."),
		missed:    counter("missed_entries_total", "Entries that had left Redis before they were archived."),
		restores:  counter("restores_total", "Streams brought from the archive into Redis."),
		evictions: counter("evictions_total", "Idle streams taken out of Redis."),
		putBack:   rewinds.WithLabelValues("put_back"), diverged: rewinds.WithLabelValues("diverged"),
	}
}
