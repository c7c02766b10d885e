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
		for _, node := range []*nodeRoutes{quick, slow, dead} {
			node.sent(1, pod, nil)
			node.sent(2, pod, pod) // another endpoint of its Service changed
			node.sent(3, nil, pod)
		}
		for i, step := range []func(){func() { quick.applied(3) }, dead.close, func() { slow.applied(2) }, func() { slow.applied(3) }} {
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
