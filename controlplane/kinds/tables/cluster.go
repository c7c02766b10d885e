package tables

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Namespaces is the table of namespaces.
func Namespaces() Table[*corev1.Namespace] {
	return aged(text("Status", func(n *corev1.Namespace) corev1.NamespacePhase { return n.Status.Phase }))
}

// ConfigMaps is the table of ConfigMaps.
func ConfigMaps() Table[*corev1.ConfigMap] {
	return aged(number("Data", func(c *corev1.ConfigMap) int { return len(c.Data) + len(c.BinaryData) }))
}

// Secrets is the table of Secrets.
func Secrets() Table[*corev1.Secret] {
	return aged(
		text("Type", func(s *corev1.Secret) corev1.SecretType { return s.Type }),
		number("Data", func(s *corev1.Secret) int { return len(s.Data) }),
	)
}

// ServiceAccounts is the table of accounts.
func ServiceAccounts() Table[*corev1.ServiceAccount] {
	return aged(number("Secrets", func(a *corev1.ServiceAccount) int { return len(a.Secrets) }))
}

// Leases is the table of Leases.
func Leases() Table[*coordinationv1.Lease] {
	return aged(text("Holder", func(l *coordinationv1.Lease) string { return ptr.Deref(l.Spec.HolderIdentity, "") }))
}

// Nodes is the table of nodes.
func Nodes() Table[*corev1.Node] {
	return aged(
		text("Status", nodeStatus),
		text("Roles", nodeRoles),
	).with(
		text("Version", func(n *corev1.Node) string { return n.Status.NodeInfo.KubeletVersion }),
		text("Internal-IP", nodeAddress(corev1.NodeInternalIP)).wide(),
		text("External-IP", nodeAddress(corev1.NodeExternalIP)).wide(),
		text("OS-Image", func(n *corev1.Node) string { return cmp.Or(n.Status.NodeInfo.OSImage, unknown) }).wide(),
		text("Kernel-Version", func(n *corev1.Node) string { return cmp.Or(n.Status.NodeInfo.KernelVersion, unknown) }).wide(),
		text("Container-Runtime", func(n *corev1.Node) string { return cmp.Or(n.Status.NodeInfo.ContainerRuntimeVersion, unknown) }).wide(),
	)
}

func nodeStatus(node *corev1.Node) string {
	status := "Unknown"
	for _, c := range node.Status.Conditions {
		if c.Type != corev1.NodeReady {
			continue
		}
		if status = "NotReady"; c.Status == corev1.ConditionTrue {
			status = "Ready"
		}
	}
	if node.Spec.Unschedulable {
		status += ",SchedulingDisabled"
	}
	return status
}

func nodeRoles(node *corev1.Node) string {
	roles := map[string]bool{node.Labels["kubernetes.io/role"]: true}
	for label := range node.Labels {
		if role, ok := strings.CutPrefix(label, "node-role.kubernetes.io/"); ok {
			roles[role] = true
		}
	}
	delete(roles, "")
	return orNone(strings.Join(slices.Sorted(maps.Keys(roles)), ","))
}

func nodeAddress(addressType corev1.NodeAddressType) func(*corev1.Node) string {
	return func(node *corev1.Node) string {
		for _, address := range node.Status.Addresses {
			if address.Type == addressType {
				return address.Address
			}
		}
		return none
	}
}

// Events is the table of events.
func Events() Table[*corev1.Event] {
	return Table[*corev1.Event]{
		text("Last Seen", func(e *corev1.Event) string {
			if e.Series != nil {
				return since(e.Series.LastObservedTime.Time)
			}
			return since(cmp.Or(e.LastTimestamp.Time, e.FirstTimestamp.Time, e.EventTime.Time))
		}),
		text("Type", func(e *corev1.Event) string { return e.Type }),
		text("Reason", func(e *corev1.Event) string { return e.Reason }),
		text("Object", func(e *corev1.Event) string {
			return strings.TrimSuffix(strings.ToLower(e.InvolvedObject.Kind)+"/"+e.InvolvedObject.Name, "/")
		}),
		text("Subobject", func(e *corev1.Event) string { return e.InvolvedObject.FieldPath }).wide(),
		text("Source", func(e *corev1.Event) string {
			return strings.TrimSuffix(cmp.Or(e.Source.Component, e.ReportingController)+", "+cmp.Or(e.Source.Host, e.ReportingInstance), ", ")
		}).wide(),
		text("Message", func(e *corev1.Event) string { return strings.TrimSpace(e.Message) }),
		text("First Seen", func(e *corev1.Event) string { return since(cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time)) }).wide(),
		number("Count", func(e *corev1.Event) int32 {
			if e.Series != nil {
				return e.Series.Count
			}
			return max(e.Count, 1)
		}).wide(),
		name[*corev1.Event]().wide(),
	}
}
