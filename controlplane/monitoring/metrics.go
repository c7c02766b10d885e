// Package monitoring serves a server's own metrics and health, whether it is active or
// stands by. Figures are read when someone asks, and requests are not counted until then.
package monitoring

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	model "github.com/prometheus/client_model/go"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics/legacyregistry"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/exposition"
	"coracle/controlplane/view"
	"coracle/internal/version"
)

// Metrics serves the server's /metrics. Its zero value is a standby's.
type Metrics struct{ cluster atomic.Pointer[view.View] }

// BeActive adds the cluster's figures until stop is called.
func (m *Metrics) BeActive(cluster *view.View) (stop func()) {
	m.cluster.Store(cluster)
	return func() { m.cluster.Store(nil) }
}

func (m *Metrics) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	startCounting()
	page, cluster := exposition.New(), m.cluster.Load()
	page.Build(version.Coracle)
	page.Flag("coracle_server_active", "Whether this is the active server.", cluster != nil)
	if cluster != nil {
		var nodes []*corev1.Node
		var pods []*corev1.Pod
		cluster.Read(func(r *view.Reader) { nodes, pods = view.All[*corev1.Node](r), view.All[*corev1.Pod](r) })
		describeCluster(page, nodes, pods)
	}
	page.Serve(w, req, legacyregistry.DefaultGatherer, prometheus.GathererFunc(gatherStore))
}

func describeCluster(page exposition.Page, nodes []*corev1.Node, pods []*corev1.Pod) {
	for _, node := range nodes {
		page.With(exposition.Labels{"node": node.Name}).Flag("coracle_node_ready", "Whether the node is Ready.", podstate.NodeReady(node))
	}
	type group struct{ namespace, phase string }
	counts := map[group]float64{}
	for _, pod := range pods {
		counts[group{pod.Namespace, string(pod.Status.Phase)}]++
	}
	for g, count := range counts {
		page.With(exposition.Labels{"namespace": g.namespace, "phase": g.phase}).Gauge("coracle_pods", "Pods, by namespace and phase.", count)
	}
}

// gatherStore takes etcd's series from the registry that it uses. The process's own are in Kubernetes' registry too.
func gatherStore() ([]*model.MetricFamily, error) {
	families, err := prometheus.DefaultGatherer.Gather()
	return slices.DeleteFunc(families, func(f *model.MetricFamily) bool { return !strings.HasPrefix(f.GetName(), "etcd_") }), err
}
