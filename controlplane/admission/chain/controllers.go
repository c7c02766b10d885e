package chain

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"coracle/controlplane/view"
)

// accounts gives the service account that Kubernetes runs a controller under, where the names differ.
var accounts = map[string]string{
	"daemonset-controller":                "daemon-set-controller",
	"endpoint-slice-mirroring-controller": "endpointslicemirroring-controller",
	"garbage-collector":                   "generic-garbage-collector",
	"job-pod-controller":                  "job-controller",
	"orphaned-pod-collector":              "pod-garbage-collector",
	"persistentvolume-binder":             "persistent-volume-binder",
	"persistentvolume-controller":         "persistent-volume-binder",
	"pod-volume-controller":               "ephemeral-volume-controller",
}

// exemptControllers start the cluster, place pods or answer a node's loss. One pass of theirs
// writes for many workloads, so a webhook that hangs for one would hold up the rest.
var exemptControllers = []string{
	"cluster-authentication-trust", "coracle-server", "default-scheduler", "failover-controller", "failover-volume-controller", "fence-controller", "majority-controller",
	"node-controller", "node-lease-controller", "pod-garbage-collector", "node-shutdown-controller", "stranded-replica-controller",
	"taint-eviction-controller",
}

type exemptKey struct{}

func isExempt(ctx context.Context) bool { return ctx.Value(exemptKey{}) != nil }

// AsController returns the context in which, and the user as whom, a controller's write of an object is admitted.
func AsController(ctx context.Context, controller string, object view.Object) (context.Context, user.Info) {
	pod, isPod := object.(*corev1.Pod)
	_, isEvent := object.(*corev1.Event)
	_, isSlice := object.(*discoveryv1.EndpointSlice)
	switch {
	case controller == "endpoint-controller" && isSlice:
		controller = "endpointslice-controller"
	case controller == "kubelet" && isPod:
		return ctx, &user.DefaultInfo{Name: "system:node:" + pod.Spec.NodeName, Groups: []string{user.NodesGroup, user.AllAuthenticated}}
	case controller == "kubelet" || isEvent || slices.Contains(exemptControllers, controller):
		ctx = context.WithValue(ctx, exemptKey{}, true)
	}
	const namespace = "kube-system"
	return ctx, &user.DefaultInfo{
		Name:   serviceaccount.MakeUsername(namespace, cmp.Or(accounts[controller], controller)),
		Groups: append(serviceaccount.MakeGroupNames(namespace), user.AllAuthenticated),
	}
}
