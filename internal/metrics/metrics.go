// Package metrics shows a fabric's counters and failures to Prometheus, as the node
// exporter shows a real card's counters from sysfs. Start with Handler.
package metrics

import (
	"maps"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/fabric"
	"github.com/rxed/rxed/qp"
)

// collector reads a fabric at each scrape, so the data path counts nothing twice.
type collector struct {
	fabric   *fabric.Fabric
	failures map[failure]uint64 // under the fabric's lock

	counterDescs                  [diag.NumCounters]*prometheus.Desc
	upDesc, qpsDesc, failuresDesc *prometheus.Desc
}

type failure struct {
	device string
	kind   diag.Kind
	reason string
}

// Handler returns the page of f's metrics, and counts its failures from now on.
// It takes the fabric's lock.
func Handler(f *fabric.Fabric) http.Handler {
	c := &collector{
		fabric: f, failures: map[failure]uint64{},
		upDesc:  describe("port_up", "Whether the port is active."),
		qpsDesc: describe("qps", "Queue pairs in each state.", "state"),
		failuresDesc: describe("failures_total", "Failures, including those that healthy programs meet.",
			"kind", "reason"),
	}
	for counter := range diag.NumCounters {
		name, help := counter.Name(), "The port's "+counter.Path()
		if base, isData := strings.CutSuffix(name, "_data"); isData {
			name, help = base+"_bytes", help+", in bytes"
		}
		c.counterDescs[counter] = describe(name+"_total", help+".")
	}
	f.Lock()
	f.Events.Subscribe(func(e diag.Event) { c.failures[failure{e.Device, e.Kind, e.Failure.Reason.Name}]++ })
	f.Unlock()

	registry := prometheus.NewRegistry()
	registry.MustRegister(c, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("rxed_"+name, help, append([]string{"device"}, labels...), nil)
}

// Describe implements prometheus.Collector.
func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range append(c.counterDescs[:], c.upDesc, c.qpsDesc, c.failuresDesc) {
		out <- desc
	}
}

type reading struct {
	device   string
	up       float64
	counters diag.Counters
	qps      [qp.Error + 1]int
}

func (c *collector) read() (readings []reading, failures map[failure]uint64) {
	c.fabric.Lock()
	defer c.fabric.Unlock()
	for _, d := range c.fabric.Cards() {
		r := reading{device: d.Name, counters: d.Counters}
		if !d.Down {
			r.up = 1
		}
		for q := range fabric.InTurns(c.fabric, d.EachQP()) {
			r.qps[q.Attr.State]++
		}
		readings = append(readings, r)
	}
	return readings, maps.Clone(c.failures)
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	readings, failures := c.read()
	for _, r := range readings {
		out <- prometheus.MustNewConstMetric(c.upDesc, prometheus.GaugeValue, r.up, r.device)
		for counter, n := range r.counters {
			out <- prometheus.MustNewConstMetric(c.counterDescs[counter], prometheus.CounterValue, float64(n), r.device)
		}
		for state, n := range r.qps {
			out <- prometheus.MustNewConstMetric(c.qpsDesc, prometheus.GaugeValue, float64(n),
				r.device, qp.State(state).String())
		}
	}
	for f, n := range failures {
		out <- prometheus.MustNewConstMetric(c.failuresDesc, prometheus.CounterValue, float64(n),
			f.device, string(f.kind), f.reason)
	}
}
