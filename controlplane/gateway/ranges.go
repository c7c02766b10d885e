package gateway

import (
	"fmt"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/view"
)

const nodeRangeBits = 24

var nodesByRange = view.NewIndex(func(node *corev1.Node) []string { return []string{node.Spec.PodCIDR} })

// podRanges lets nodes register side by side, and gives no two the same range.
type podRanges struct {
	mu sync.Mutex
	// promised names the node of each range that may be on its way into the view.
	promised map[string]string
}

// promise returns the lowest /24 of the IPv4 range that no other node has. It
// passes over the first unless that is the only one, so that the first node gets x.x.1.0.
func (p *podRanges) promise(v *view.View, cluster netip.Prefix, node string) (free string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.promised == nil {
		p.promised = map[string]string{}
	}
	v.Read(func(r *view.Reader) {
		count := 1 << (nodeRangeBits - cluster.Bits())
		for n := 1; n <= count; n++ {
			index, address := n%count, cluster.Addr().As4()
			address[1], address[2] = address[1]|byte(index>>8), address[2]|byte(index)
			free = netip.PrefixFrom(netip.AddrFrom4(address), nodeRangeBits).String()
			if to, promised := p.promised[free]; (!promised || to == node) && len(nodesByRange.Find(r, free)) == 0 {
				p.promised[free] = node
				return
			}
		}
		free, err = "", fmt.Errorf("the pod range %s has no /24 left; delete a node that is no longer used", cluster)
	})
	return free, err
}

// forget is for a range that the view holds.
func (p *podRanges) forget(podRange string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.promised, podRange)
}
