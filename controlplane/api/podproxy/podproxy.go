// Package podproxy serves pods/proxy and services/proxy, which pass an HTTP request
// on to a pod. The pod's node makes the connection, so the server still dials nothing.
package podproxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/proxy"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/view"
)

// Forward copies a stream to and from a pod's port, until either side or ctx ends.
type Forward func(ctx context.Context, pod *corev1.Pod, port int32, stream io.ReadWriter) error

// Endpoints returns the two subresources.
func Endpoints(cluster *view.View, forward Forward) []endpoint.Endpoint {
	declare := func(resource, kind string, find finder) endpoint.Endpoint {
		return endpoint.Endpoint{
			Resource: corev1.SchemeGroupVersion.WithResource(resource), Subresource: "proxy",
			Kind: corev1.SchemeGroupVersion.WithKind(kind), Namespaced: true,
			Verbs:  []string{"create", "delete", "get", "patch", "update"},
			Stream: handler{cluster, find, forward},
		}
	}
	return []endpoint.Endpoint{declare("pods", "PodProxyOptions", findPod), declare("services", "ServiceProxyOptions", findBackend)}
}

type handler struct {
	view    *view.View
	find    finder
	forward Forward
}

func (h handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	info, _ := request.RequestInfoFrom(req.Context())
	protocol, name, port, valid := utilnet.SplitSchemeNamePort(info.Name)
	if !valid {
		endpoint.Refuse(w, req, apierrors.NewBadRequest(fmt.Sprintf("%q is not NAME, NAME:PORT or https:NAME:PORT", info.Name)))
		return
	}
	var to target
	var err error
	if h.view.Read(func(r *view.Reader) { to, err = h.find(r, info.Namespace, name, port) }); err != nil {
		endpoint.Refuse(w, req, err)
		return
	}
	location := &url.URL{
		Scheme: cmp.Or(protocol, "http"),
		Host:   net.JoinHostPort(to.pod.Status.PodIP, strconv.Itoa(int(to.port))),
		Path:   strings.Join(info.Parts[3:], "/"),
		// The library copies the query only for requests that are not upgraded.
		RawQuery: req.URL.RawQuery,
	}
	if location.Path != "" || strings.HasSuffix(req.URL.Path, "/") {
		location.Path = path.Join("/", location.Path)
	}
	proxy.NewUpgradeAwareHandler(location, h.transport(req.Context(), to), true, false, refuser{}).ServeHTTP(w, req)
}

func (h handler) transport(ctx context.Context, to target) *http.Transport {
	return &http.Transport{
		DisableKeepAlives: true,
		// A pod has no certificate that the server could check, and the way to it is authenticated.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return h.forward.open(ctx, to), nil
		},
	}
}

// open returns a connection that lasts no longer than ctx.
func (forward Forward) open(ctx context.Context, to target) net.Conn {
	near, far := net.Pipe()
	forwarding, end := context.WithCancelCause(ctx)
	go func() {
		end(cmp.Or(forward(forwarding, to.pod, to.port, far), io.EOF))
		far.Close()
	}()
	return forwarded{near, forwarding, end}
}

// A forwarded connection fails with the reason that its forwarding ended for.
type forwarded struct {
	net.Conn
	forwarding context.Context
	end        context.CancelCauseFunc
}

// Close ends the forwarding, even if the pod's node is silent.
func (f forwarded) Close() error {
	f.end(net.ErrClosed)
	return f.Conn.Close()
}

func (f forwarded) Read(p []byte) (int, error)  { return f.explain(f.Conn.Read(p)) }
func (f forwarded) Write(p []byte) (int, error) { return f.explain(f.Conn.Write(p)) }

func (f forwarded) explain(n int, err error) (int, error) {
	if err != nil {
		err = cmp.Or(context.Cause(f.forwarding), err)
	}
	return n, err
}

type refuser struct{}

func (refuser) Error(w http.ResponseWriter, req *http.Request, err error) {
	endpoint.Refuse(w, req, err)
}
