// Package metrics defines what heads and nodes tell Prometheus. Every name here is promised, and
// every label has a bounded set of values: none holds the name of a group, a job or a peer.
package metrics

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/muster/muster/internal/release"
)

// A Definition describes one metric.
type Definition struct {
	Name, Type, Help string
	Labels           []string
}

// A Gauge is worked out at each scrape.
type Gauge struct{ desc *prometheus.Desc }

// Emit gives a gauge's value for one list of labels.
type Emit func(gauge Gauge, value float64, labels ...string)

// A set is the metrics of one kind of process.
type set struct {
	definitions []Definition
	kept        []prometheus.Collector
	gauges      []Gauge
	build       Gauge
}

func newSet() *set {
	s := &set{}
	s.build = s.gauge("muster_build_info", "Always 1. The labels have the versions of Muster and Go.", "version", "goversion")
	return s
}

// Definitions lists the metrics, but for those of Go and of the process.
func (s *set) Definitions() []Definition { return s.definitions }

func (s *set) gauge(name, help string, labels ...string) Gauge {
	gauge := Gauge{prometheus.NewDesc(name, help, labels, nil)}
	s.definitions, s.gauges = append(s.definitions, Definition{name, "gauge", help, labels}), append(s.gauges, gauge)
	return gauge
}

func (s *set) counter(name, help string, labels ...string) *prometheus.CounterVec {
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	s.definitions, s.kept = append(s.definitions, Definition{name, "counter", help, labels}), append(s.kept, counter)
	return counter
}

// histogram is of seconds, from 100 µs to 10 s.
func (s *set) histogram(name, help string, labels ...string) *prometheus.HistogramVec {
	buckets := []float64{0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10}
	histogram := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	s.definitions, s.kept = append(s.definitions, Definition{name, "histogram", help, labels}), append(s.kept, histogram)
	return histogram
}

// Gatherer returns all of the process's metrics. It calls measure at each scrape, perhaps for several at once.
func (s *set) Gatherer(measure func(Emit)) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.kept...)
	registry.MustRegister(measured{s, measure}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// measured is the prometheus.Collector of a set's gauges.
type measured struct {
	*set
	measure func(Emit)
}

func (m measured) Describe(descs chan<- *prometheus.Desc) {
	for _, gauge := range m.gauges {
		descs <- gauge.desc
	}
}

func (m measured) Collect(samples chan<- prometheus.Metric) {
	emit := func(gauge Gauge, value float64, labels ...string) {
		sample, err := prometheus.NewConstMetric(gauge.desc, prometheus.GaugeValue, value, labels...)
		if err != nil { // A label from a driver may not be UTF-8.
			sample = prometheus.NewInvalidMetric(gauge.desc, err)
		}
		samples <- sample
	}
	emit(m.build, 1, release.Version, runtime.Version())
	m.measure(emit)
}

// Truth returns 1 or 0.
func Truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
