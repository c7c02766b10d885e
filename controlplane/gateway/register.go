package gateway

import (
	"context"
	"fmt"
	"maps"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/localvolume"
)

const (
	// manager is the name under which tools expect a node's writes and events.
	manager       = "kubelet"
	nodeRangeBits = 24
	// releaseAnnotation shows which nodes an upgrade has reached.
	releaseAnnotation = "coracle/release"
)

// register makes sure that the Node exists and has a pod range, and returns that range.
func (g *Gateway) register(ctx context.Context, name string, reported *corev1.Node) (string, error) {
	g.registering.Lock()
	defer g.registering.Unlock()
	if err := g.Settle(ctx); err != nil {
		return "", err
	}
	var stored *corev1.Node
	var nodes []*corev1.Node
	g.View.Read(func(r *view.Reader) {
		stored, nodes = view.Get[*corev1.Node](r, "", name), view.All[*corev1.Node](r)
	})
	// Only after that read, or a node that is deleted just now would be made again.
	claim := credentialOf(ctx).NodeClaim
	if err := g.Enrolments.Check(claim); err != nil {
		return "", err
	}
	node, verb := stored.DeepCopy(), plan.Update
	if stored == nil {
		node, verb = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, plan.Create
	}
	// A node may not label itself freely, or it could draw any pod, and its Secrets, to itself.
	metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelHostname, name)
	for label, value := range map[string]string{
		corev1.LabelOSStable: reported.Status.NodeInfo.OperatingSystem, corev1.LabelArchStable: reported.Status.NodeInfo.Architecture,
	} {
		node.Labels[label], node.Labels["beta."+label] = value, value
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, localvolume.RootAnnotation, reported.Annotations[localvolume.RootAnnotation])
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, releaseAnnotation, speakerOf(ctx).Release)
	if node.Spec.PodCIDR == "" {
		free, err := freeRange(g.PodRange, nodes)
		if err != nil {
			return "", err
		}
		node.Spec.PodCIDR, node.Spec.PodCIDRs = free.String(), []string{free.String()}
	} else if maps.Equal(node.Labels, stored.Labels) && maps.Equal(node.Annotations, stored.Annotations) {
		return node.Spec.PodCIDR, g.Enrolments.Bind(ctx, claim)
	}
	if _, err := g.Writer.Write(ctx, manager, plan.Write{Verb: verb, Object: node}); err != nil {
		return "", err
	}
	if err := g.Settle(ctx); err != nil {
		return "", err
	}
	return node.Spec.PodCIDR, g.Enrolments.Bind(ctx, claim)
}

// freeRange returns the lowest /24 of the IPv4 range that no node has. It
// passes over the first unless that is the only one, so that the first node gets x.x.1.0.
func freeRange(cluster netip.Prefix, nodes []*corev1.Node) (netip.Prefix, error) {
	taken := map[string]bool{}
	for _, node := range nodes {
		taken[node.Spec.PodCIDR] = true
	}
	count := 1 << (nodeRangeBits - cluster.Bits())
	for n := 1; n <= count; n++ {
		index, address := n%count, cluster.Addr().As4()
		address[1], address[2] = address[1]|byte(index>>8), address[2]|byte(index)
		if candidate := netip.PrefixFrom(netip.AddrFrom4(address), nodeRangeBits); !taken[candidate.String()] {
			return candidate, nil
		}
	}
	return netip.Prefix{}, fmt.Errorf("the pod range %s has no /24 left; delete a node that is no longer used", cluster)
}
