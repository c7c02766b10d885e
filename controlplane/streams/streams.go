// Package streams serves the requests that need a node's help: a pod's logs,
// exec, attach and port-forward, and the import of images. The API has
// authorized each request before it gets here.
package streams

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"

	"coracle/controlplane/gateway"
	"coracle/controlplane/view"
	"coracle/proto"
)

// Handlers reaches the nodes through a gateway.
type Handlers struct {
	Gateway *gateway.Gateway
}

// PodSubresources returns a handler for each subresource, by its name.
func (h *Handlers) PodSubresources() map[string]http.Handler {
	return map[string]http.Handler{
		"log":         h.forPod(h.serveLog),
		"exec":        h.forPod(h.serveExec),
		"attach":      h.forPod(h.serveAttach),
		"portforward": h.forPod(h.servePortForward),
	}
}

// forPod finds the request's pod. An error from serve must come before any reply.
func (h *Handlers) forPod(serve func(http.ResponseWriter, *http.Request, *corev1.Pod) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pod, err := h.podOf(r.Context())
		if err == nil {
			err = serve(w, r, pod)
		}
		if err != nil {
			refuse(w, r, err)
		}
	})
}

func (h *Handlers) podOf(ctx context.Context) (*corev1.Pod, error) {
	info, _ := request.RequestInfoFrom(ctx)
	// The client may have seen a newer pod than the view has.
	if err := h.Gateway.Settle(ctx); err != nil {
		return nil, err
	}
	pod := view.Lookup[*corev1.Pod](h.Gateway.View, info.Namespace, info.Name)
	if pod == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("pods"), info.Name)
	}
	return pod, nil
}

func refuse(w http.ResponseWriter, r *http.Request, err error) {
	responsewriters.ErrorNegotiated(err, scheme.Codecs.WithoutConversion(), corev1.SchemeGroupVersion, w, r)
}

func badRequest(format string, args ...any) error {
	return apierrors.NewBadRequest(fmt.Sprintf(format, args...))
}

func sessionFor(pod *corev1.Pod, container string) *proto.SessionRequest {
	return &proto.SessionRequest{Pod: &proto.PodRef{Namespace: pod.Namespace, Name: pod.Name, Uid: string(pod.UID)}, Container: container}
}

// chooseContainer checks the name that was asked for, which a pod with one container doesn't need.
func chooseContainer(pod *corev1.Pod, asked string) (string, error) {
	var names []string
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		names = append(names, container.Name)
	}
	for _, container := range pod.Spec.EphemeralContainers {
		names = append(names, container.Name)
	}
	switch {
	case slices.Contains(names, asked):
		return asked, nil
	case asked != "":
		return "", badRequest("container %s is not valid for pod %s", asked, pod.Name)
	case len(pod.Spec.Containers) == 1:
		return pod.Spec.Containers[0].Name, nil
	}
	return "", badRequest("a container name must be specified for pod %s, choose one of: %v", pod.Name, names)
}
