package table

import (
	"maps"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
	"coracle/internal/namedports"
	"coracle/proto"
)

// Nodes match selectors themselves, so no row here depends on what a policy says:
// a pod's change costs the same with one policy as with a thousand. With none, there are no rows.

func policyRows(r *view.Reader, subject view.Key) rows {
	policy := view.Get[*networkingv1.NetworkPolicy](r, subject.Namespace, subject.Name)
	if policy == nil {
		return nil
	}
	bare := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: policy.Namespace}, Spec: policy.Spec}
	return rows{subject.String(): &proto.Entry{Value: &proto.Entry_NetworkPolicy{NetworkPolicy: proto.Encode(bare)}}}
}

func namespaceRows(r *view.Reader, subject view.Key) rows {
	namespace := view.Get[*corev1.Namespace](r, "", subject.Name)
	if namespace == nil || !view.Any[*networkingv1.NetworkPolicy](r) {
		return nil
	}
	return rows{subject.String(): &proto.Entry{Value: &proto.Entry_Namespace{Namespace: &proto.Namespace{Name: namespace.Name, Labels: namespace.Labels}}}}
}

// memberRow is a pod with its address.
type memberRow struct {
	pod *corev1.Pod
	ip  string
}

func (m memberRow) entry() *proto.Entry {
	member := &proto.Member{Namespace: m.pod.Namespace, Labels: m.pod.Labels, Ip: m.ip, Ports: namedports.Of(m.pod)}
	return &proto.Entry{Value: &proto.Entry_Member{Member: member}}
}

// equals need not look at ports, which never change.
func (m memberRow) equals(other memberRow) bool {
	return m == other || m.ip == other.ip && maps.Equal(m.pod.Labels, other.pod.Labels)
}

// nodeRows returns a node's own row, and those of its pods.
func nodeRows(r *view.Reader, subject view.Key) rows {
	result := peerRows(r, subject)
	if result == nil || !view.Any[*networkingv1.NetworkPolicy](r) {
		return result
	}
	// A node that claimed an address of another's would lend it its own pod's rights.
	podRange, _ := netip.ParsePrefix(view.Get[*corev1.Node](r, "", subject.Name).Spec.PodCIDR)
	for _, pod := range r.PodsOn(subject.Name) {
		row := memberRow{pod, pod.Status.PodIP}
		if told := view.Get[*reports.Address](r, "", string(pod.UID)); told != nil {
			row.ip = told.IP
		}
		if ip, _ := netip.ParseAddr(row.ip); podRange.Contains(ip) && !podstate.Finished(pod) {
			result["Member "+string(pod.UID)] = row
		}
	}
	return result
}
