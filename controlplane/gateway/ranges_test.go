package gateway

import (
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/view"
)

func TestPodRangesAreUsedUpExactly(t *testing.T) {
	for cluster, count := range map[string]int{"10.244.0.0/16": 256, "10.2.0.0/15": 512, "10.0.9.0/24": 1} {
		var ranges podRanges
		whole, seen := netip.MustParsePrefix(cluster), map[string]bool{}
		for {
			free, err := ranges.promise(view.New(), whole, fmt.Sprint(len(seen)))
			if err != nil {
				break
			}
			if seen[free] || !whole.Contains(netip.MustParsePrefix(free).Addr()) {
				t.Fatalf("%s gave %s", cluster, free)
			}
			seen[free] = true
		}
		if len(seen) != count {
			t.Errorf("%s gave %d ranges, want %d", cluster, len(seen), count)
		}
	}
}

func TestNoRangeGoesToTwoNodes(t *testing.T) {
	var ranges podRanges
	v := view.New(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "stored"}, Spec: corev1.NodeSpec{PodCIDR: "10.1.2.0/24"}})
	for _, step := range [][2]string{{"a", "10.1.1.0/24"}, {"b", "10.1.3.0/24"}, {"a", "10.1.1.0/24"}, {"c", "10.1.0.0/24"}, {"d", ""}} {
		if got, err := ranges.promise(v, netip.MustParsePrefix("10.1.0.0/22"), step[0]); got != step[1] || (err == nil) != (got != "") {
			t.Errorf("node %s got %q, %v", step[0], got, err)
		}
	}
}
