package streams

import (
	"context"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"coracle/controlplane/gateway"
	"coracle/proto"
)

func (h *Handlers) servePortForward(w http.ResponseWriter, r *http.Request, pod *corev1.Pod) error {
	if wsstream.IsWebSocketRequestWithTunnelingProtocol(r) {
		// kubectl tries this first, and then SPDY itself.
		return badRequest("SPDY inside a WebSocket is not served; upgrade to SPDY")
	}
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
		forward := func(port int32, stream io.ReadWriter) error {
			session := sessionFor(pod, "")
			session.Action = &proto.SessionRequest_ForwardPort{ForwardPort: port}
			return h.connect(r.Context(), pod, session, stream)
		}
		portforward.ServePortForward(w, r, forwarder(forward), pod.Name, string(pod.UID),
			options, idleTimeout, streamsTimeout, portforward.SupportedProtocols)
	})
}

// Forward connects the stream to a TCP port at the pod's address.
func (h *Handlers) Forward(ctx context.Context, pod *corev1.Pod, port int32, stream io.ReadWriter) error {
	session := sessionFor(pod, "")
	session.Action = &proto.SessionRequest_ProxyPort{ProxyPort: port}
	return h.connect(ctx, pod, session, stream)
}

func (h *Handlers) connect(ctx context.Context, pod *corev1.Pod, session *proto.SessionRequest, stream io.ReadWriter) error {
	_, err := h.Gateway.RunSession(ctx, pod.Spec.NodeName, session, gateway.Streams{Stdin: stream, Stdout: stream})
	return err
}

// forwarder ignores the library's context, which outlives the client.
type forwarder func(port int32, stream io.ReadWriter) error

func (forward forwarder) PortForward(_ context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	return forward(port, stream)
}
