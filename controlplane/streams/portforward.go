package streams

import (
	"context"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cri-streaming/pkg/streaming/portforward"

	"coracle/controlplane/gateway"
	"coracle/proto"
)

func (h *Handlers) servePortForward(w http.ResponseWriter, r *http.Request, pod *corev1.Pod) error {
	// The API calls the option "ports", and the library "port".
	renamed := r.Clone(r.Context())
	values := r.URL.Query()
	values[portforward.PortHeader] = values["ports"]
	renamed.URL.RawQuery = values.Encode()
	options, err := portforward.NewV4Options(renamed)
	if err != nil {
		return badRequest("forward to pod %s: %v", pod.Name, err)
	}
	return upgrade(w, r, pod, func(w http.ResponseWriter, r *http.Request) {
		portforward.ServePortForward(w, r, forwarder{r.Context(), h.Gateway, pod}, pod.Name, string(pod.UID),
			options, idleTimeout, streamsTimeout, portforward.SupportedProtocols)
	})
}

type forwarder struct {
	client  context.Context // the library's own context outlives the client
	gateway *gateway.Gateway
	pod     *corev1.Pod
}

func (f forwarder) PortForward(_ context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	session := sessionFor(f.pod, "")
	session.Action = &proto.SessionRequest_ForwardPort{ForwardPort: port}
	_, err := f.gateway.RunSession(f.client, f.pod.Spec.NodeName, session, gateway.Streams{Stdin: stream, Stdout: stream})
	return err
}
