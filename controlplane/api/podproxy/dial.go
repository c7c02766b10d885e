package podproxy

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"coracle/controlplane/view"
)

// A Dialer connects the server to Services. A server need not be a node, so it reaches
// a pod through the pod's agent. It dials only endpoints that are not pods itself.
type Dialer struct {
	View    *view.View
	Forward Forward
}

// podSuffix ends a host that stands for a pod: UID.NAME.pod. The UID keeps
// a pooled connection from being taken for one to the pod's successor.
const podSuffix = ".pod"

// DialService connects to one of a Service's ready endpoints. The connection outlives ctx.
func (d Dialer) DialService(ctx context.Context, namespace, name string, port int32) (net.Conn, error) {
	to, err := d.ResolveEndpoint(namespace, name, port)
	if err != nil {
		return nil, err
	}
	return d.dial(ctx, namespace, to.Host)
}

// ResolveEndpoint implements webhook.ServiceResolver for clients that Wrap configures.
func (d Dialer) ResolveEndpoint(namespace, name string, port int32) (*url.URL, error) {
	var to target
	var host string
	var err error
	d.View.Read(func(r *view.Reader) {
		if to, err = findBackend(r, namespace, name, strconv.Itoa(int(port))); err == nil {
			host, port = string(to.pod.UID)+"."+to.pod.Name+podSuffix, to.port
		} else if service := view.Get[*corev1.Service](r, namespace, name); service != nil {
			host, port = findOutside(r, service, port)
		}
	})
	if host == "" {
		return nil, err
	}
	return &url.URL{Scheme: "https", Host: net.JoinHostPort(host, strconv.Itoa(int(port)))}, nil
}

// findOutside returns a Service's external name, or a ready endpoint that is no pod, or no host.
func findOutside(r *view.Reader, service *corev1.Service, port int32) (string, int32) {
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return service.Spec.ExternalName, port
	}
	names := map[string]bool{}
	for _, offered := range service.Spec.Ports {
		names[offered.Name] = offered.Port == port
	}
	for _, slice := range view.Matching[*discoveryv1.EndpointSlice](r, service.Namespace, labels.Set{discoveryv1.LabelServiceName: service.Name}.AsSelector()) {
		for _, p := range slice.Ports {
			for _, e := range slice.Endpoints {
				if names[ptr.Deref(p.Name, "")] && p.Port != nil && e.TargetRef == nil && ptr.Deref(e.Conditions.Ready, true) {
					return e.Addresses[0], *p.Port
				}
			}
		}
	}
	return "", 0
}

// Wrap is a webhook.AuthenticationInfoResolverWrapper that sends calls to Services through the Dialer.
func (d Dialer) Wrap(resolver webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver {
	return &webhook.AuthenticationInfoResolverDelegator{
		ClientConfigForFunc: resolver.ClientConfigFor,
		ClientConfigForServiceFunc: func(name, namespace string, port int) (*rest.Config, error) {
			config, err := resolver.ClientConfigForService(name, namespace, port)
			if err != nil {
				return nil, err
			}
			config.Proxy = http.ProxyURL(nil)
			config.Dial = func(ctx context.Context, _, address string) (net.Conn, error) { return d.dial(ctx, namespace, address) }
			return config, nil
		},
	}
}

func (d Dialer) dial(ctx context.Context, namespace, address string) (net.Conn, error) {
	host, digits, _ := net.SplitHostPort(address)
	named, isPod := strings.CutSuffix(host, podSuffix)
	if !isPod {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	_, name, _ := strings.Cut(named, ".")
	pod := view.Lookup[*corev1.Pod](d.View, namespace, name)
	port, err := strconv.ParseUint(digits, 10, 16)
	if pod == nil || err != nil {
		return nil, fmt.Errorf("connect to port %s of pod %s/%s: it has gone", digits, namespace, name)
	}
	return d.Forward.open(context.Background(), target{pod, int32(port)}), nil
}
