package gateway

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

func TestAPodIsRoutedUntilEveryConnectedNodeHasLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, pod := view.New(), []types.UID{"p"}
		routed := newRoutedPods(v)
		quick, slow, dead := routed.forNode(), routed.forNode(), routed.forNode()
		routed.rerouted(1, pod, nil)
		routed.rerouted(2, pod, pod) // another endpoint of its Service changed
		routed.rerouted(3, nil, pod)
		for version := range uint64(4) {
			slow.sent(version, version)
			dead.sent(version, version)
		}
		if !quick.sent(1, 3) || quick.sent(2, 3) {
			t.Error("of two updates, only the one that takes a pod away is to be awaited")
		}
		routed.forNode() // one that comes later never had the address
		for i, step := range []func(){func() { quick.applied(1) }, dead.close, func() { slow.applied(2) }, func() { slow.applied(3) }} {
			if view.Lookup[*reports.Routed](v, "", "p") == nil {
				t.Fatalf("unrouted before step %d", i)
			}
			step()
			time.Sleep(time.Second)
		}
		if view.Lookup[*reports.Routed](v, "", "p") != nil || len(routed.counts) > 0 {
			t.Errorf("still routed: %v", routed.counts)
		}
	})
}
