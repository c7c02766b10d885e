package gateway

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestPodRangesAreUsedUpExactly(t *testing.T) {
	for cluster, count := range map[string]int{"10.244.0.0/16": 256, "10.2.0.0/15": 512, "192.168.4.0/22": 4, "10.0.9.0/24": 1} {
		whole, seen := netip.MustParsePrefix(cluster), map[netip.Prefix]bool{}
		var nodes []*corev1.Node
		for free, err := freeRange(whole, nodes); err == nil; free, err = freeRange(whole, nodes) {
			if seen[free] || !whole.Contains(free.Addr()) {
				t.Fatalf("%s gave %s", cluster, free)
			}
			seen[free] = true
			nodes = append(nodes, &corev1.Node{Spec: corev1.NodeSpec{PodCIDR: free.String()}})
		}
		if len(seen) != count {
			t.Errorf("%s gave %d ranges, want %d", cluster, len(seen), count)
		}
	}
}
