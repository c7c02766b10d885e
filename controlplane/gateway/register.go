package gateway

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/localvolume"
)

const (
	// manager is the name under which tools expect a node's writes and events.
	manager = "kubelet"
	// releaseAnnotation shows which nodes an upgrade has reached.
	releaseAnnotation = "coracle/release"
)

// register makes sure that the Node exists and has a pod range, and returns that range.
func (g *Gateway) register(ctx context.Context, name string, reported *corev1.Node) (string, error) {
	if err := g.Settle(ctx); err != nil {
		return "", err
	}
	stored := view.Lookup[*corev1.Node](g.View, "", name)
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
		free, err := g.ranges.promise(g.View, g.PodRange, name)
		if err != nil {
			return "", err
		}
		node.Spec.PodCIDR, node.Spec.PodCIDRs = free, []string{free}
	} else if maps.Equal(node.Labels, stored.Labels) && maps.Equal(node.Annotations, stored.Annotations) {
		return node.Spec.PodCIDR, g.Enrolments.Bind(ctx, claim)
	}
	if _, err := g.Writer.Write(ctx, manager, plan.Write{Verb: verb, Object: node}); err != nil {
		return "", err
	}
	if err := g.Settle(ctx); err != nil {
		return "", err
	}
	g.ranges.forget(node.Spec.PodCIDR)
	return node.Spec.PodCIDR, g.Enrolments.Bind(ctx, claim)
}
