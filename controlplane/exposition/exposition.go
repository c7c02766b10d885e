// Package exposition turns figures that are read at the time of a scrape into Prometheus series.
package exposition

import (
	"maps"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"coracle/internal/version"
)

// Labels tell apart the series of one name.
type Labels = prometheus.Labels

// Page takes series.
type Page struct {
	metrics *[]prometheus.Metric
	labels  Labels
	at      time.Time
}

// New returns an empty page.
func New() Page { return Page{metrics: new([]prometheus.Metric), labels: Labels{}} }

// With returns the same page, for series that also have these labels.
func (p Page) With(labels Labels) Page {
	p.labels = maps.Clone(p.labels)
	maps.Copy(p.labels, labels)
	return p
}

// At returns the same page, for series that state their time.
func (p Page) At(at time.Time) Page {
	p.at = at
	return p
}

// Counter adds a figure that only grows.
func (p Page) Counter(name, help string, value float64) {
	p.add(prometheus.CounterValue, name, help, value)
}

// Gauge adds one that may also fall.
func (p Page) Gauge(name, help string, value float64) {
	p.add(prometheus.GaugeValue, name, help, value)
}

// Flag adds a gauge that is 1 or 0.
func (p Page) Flag(name, help string, holds bool) {
	p.Gauge(name, help, map[bool]float64{true: 1}[holds])
}

// Build adds the releases of a program.
func (p Page) Build(release string) {
	p.With(Labels{"version": release}).Gauge("coracle_build_info", "The release of Coracle.", 1)
	p.With(Labels{"git_version": version.Kubernetes}).
		Gauge("kubernetes_build_info", "The release of Kubernetes whose behaviour Coracle has.", 1)
}

func (p Page) add(kind prometheus.ValueType, name, help string, value float64) {
	description := prometheus.NewDesc(name, help, nil, p.labels)
	metric, err := prometheus.NewConstMetric(description, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(description, err)
	} else if !p.at.IsZero() {
		metric = prometheus.NewMetricWithTimestamp(p.at, metric)
	}
	*p.metrics = append(*p.metrics, metric)
}

// Describe implements prometheus.Collector. A page promises nothing beforehand.
func (Page) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (p Page) Collect(to chan<- prometheus.Metric) {
	for _, metric := range *p.metrics {
		to <- metric
	}
}

// Serve answers with the page and with what the others gather, in the format that the caller prefers.
func (p Page) Serve(w http.ResponseWriter, req *http.Request, others ...prometheus.Gatherer) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(p)
	promhttp.HandlerFor(append(prometheus.Gatherers{registry}, others...), promhttp.HandlerOpts{}).ServeHTTP(w, req)
}
