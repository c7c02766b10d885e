// Package quota works out what objects use of their namespace's ResourceQuotas, and
// admits a write only if it fits beside all that is stored or on its way to the store.
package quota

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/quota/v1/generic"
	podresource "k8s.io/component-helpers/resource"
	storageutil "k8s.io/kubectl/pkg/util/storage"
	"k8s.io/utils/ptr"

	"coracle/controlplane/view"
)

const classInfix = ".storageclass.storage.k8s.io/"

var (
	pods     = corev1.Resource("pods")
	services = corev1.Resource("services")
	claims   = corev1.Resource("persistentvolumeclaims")
)

// userOf returns the resource whose objects use what a quota names.
func userOf(name corev1.ResourceName) schema.GroupResource {
	if counted, isCount := strings.CutPrefix(string(name), "count/"); isCount {
		return schema.ParseGroupResource(counted)
	}
	switch name {
	case corev1.ResourceConfigMaps, corev1.ResourceQuotas, corev1.ResourceReplicationControllers, corev1.ResourceSecrets:
		return corev1.Resource(string(name))
	case corev1.ResourceServices, corev1.ResourceServicesLoadBalancers, corev1.ResourceServicesNodePorts:
		return services
	}
	if name == corev1.ResourcePersistentVolumeClaims || name == corev1.ResourceRequestsStorage || strings.Contains(string(name), classInfix) {
		return claims
	}
	return pods
}

func count(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

// usageOf returns what one object of a resource uses.
func usageOf(of schema.GroupResource, object any, now time.Time) corev1.ResourceList {
	usage := corev1.ResourceList{generic.ObjectCountQuotaResourceNameFor(of): count(1)}
	pod, isPod := object.(*corev1.Pod)
	if isPod && !runs(pod, now) {
		return usage
	}
	if plain := corev1.ResourceName(of.Resource); userOf(plain) == of {
		usage[plain] = count(1)
	}
	switch object := object.(type) {
	case *corev1.Pod:
		addCompute(usage, object)
	case *corev1.Service:
		addExposure(usage, &object.Spec)
	case *corev1.PersistentVolumeClaim:
		size := object.Spec.Resources.Requests.Storage()
		size.RoundUp(0)
		usage[corev1.ResourceRequestsStorage] = *size
		if class := storageutil.GetPersistentVolumeClaimClass(object); class != "" {
			prefix := corev1.ResourceName(class + classInfix)
			usage[prefix+corev1.ResourcePersistentVolumeClaims], usage[prefix+corev1.ResourceRequestsStorage] = count(1), *size
		}
	}
	return usage
}

// runs is false for a pod that has ended, or has outstayed its deletion on a lost node.
func runs(pod *corev1.Pod, now time.Time) bool {
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return !ended && (pod.DeletionTimestamp == nil || now.Before(writtenOff(pod)))
}

// writtenOff returns when a deleted object stops counting, or zero.
func writtenOff(object view.Object) time.Time {
	if object.GetDeletionTimestamp() == nil {
		return time.Time{}
	}
	return object.GetDeletionTimestamp().Add(time.Duration(ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0)) * time.Second)
}

func addCompute(usage corev1.ResourceList, pod *corev1.Pod) {
	for name, amount := range podresource.PodRequests(pod, podresource.PodResourcesOptions{}) {
		usage["requests."+name] = amount
		if !strings.Contains(string(name), "/") {
			usage[name] = amount
		}
	}
	for name, amount := range podresource.PodLimits(pod, podresource.PodResourcesOptions{}) {
		usage["limits."+name] = amount
	}
}

func addExposure(usage corev1.ResourceList, spec *corev1.ServiceSpec) {
	if spec.Type == corev1.ServiceTypeLoadBalancer {
		usage[corev1.ResourceServicesLoadBalancers] = count(1)
	}
	open := 0
	for _, port := range spec.Ports {
		if port.NodePort != 0 {
			open++
		}
	}
	usage[corev1.ResourceServicesNodePorts] = count(open)
}
