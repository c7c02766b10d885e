package podproxy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"coracle/controlplane/view"
)

type target struct {
	pod  *corev1.Pod
	port int32
}

// A finder says where a request goes. Port is a number, a name or empty.
type finder func(r *view.Reader, namespace, name, port string) (target, error)

// findPod takes the pod's first port, or else 80, when none is asked for.
func findPod(r *view.Reader, namespace, name, port string) (target, error) {
	pod := view.Get[*corev1.Pod](r, namespace, name)
	if pod == nil {
		return target{}, apierrors.NewNotFound(corev1.Resource("pods"), name)
	}
	if pod.Status.PodIP == "" {
		return target{}, apierrors.NewBadRequest(fmt.Sprintf("pod %s has no address yet", name))
	}
	if number, err := strconv.ParseUint(port, 10, 16); err == nil {
		return target{pod, int32(number)}, nil
	}
	for _, container := range pod.Spec.Containers {
		for _, declared := range container.Ports {
			if port == "" || port == declared.Name {
				return target{pod, declared.ContainerPort}, nil
			}
		}
	}
	if port != "" {
		return target{}, apierrors.NewBadRequest(fmt.Sprintf("pod %s has no port %q", name, port))
	}
	return target{pod, 80}, nil
}

// findBackend picks one of a Service's ready pods. It never leaves the Service's namespace.
func findBackend(r *view.Reader, namespace, name, port string) (target, error) {
	service := view.Get[*corev1.Service](r, namespace, name)
	if service == nil {
		return target{}, apierrors.NewNotFound(corev1.Resource("services"), name)
	}
	portName := port
	for _, offered := range service.Spec.Ports {
		if strconv.Itoa(int(offered.Port)) == port {
			portName = offered.Name
			break
		}
	}
	var ready []target
	for _, slice := range view.Matching[*discoveryv1.EndpointSlice](r, namespace, labels.Set{discoveryv1.LabelServiceName: name}.AsSelector()) {
		at := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == portName && p.Port != nil })
		for _, e := range slice.Endpoints {
			if at < 0 || e.TargetRef == nil || !ptr.Deref(e.Conditions.Ready, true) {
				continue
			}
			if pod := view.Get[*corev1.Pod](r, namespace, e.TargetRef.Name); pod != nil && slices.Contains(e.Addresses, pod.Status.PodIP) {
				ready = append(ready, target{pod, *slice.Ports[at].Port})
			}
		}
	}
	if len(ready) == 0 {
		return target{}, apierrors.NewServiceUnavailable(fmt.Sprintf("no endpoints available for service %q on port %q", name, port))
	}
	return ready[rand.IntN(len(ready))], nil
}
