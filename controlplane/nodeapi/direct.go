package nodeapi

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/api/rbac"
	"coracle/controlplane/view"
	"coracle/internal/liveness"
	"coracle/internal/nodeaddress"
	"coracle/internal/oneconn"
)

// Direct returns what answers, in the background, a connection that was made to a node's own port.
func (n *Nodes) Direct(identities authenticator.Request) func(ctx context.Context, node string, conn net.Conn) error {
	return func(ctx context.Context, name string, conn net.Conn) error {
		hosts := []string{name}
		if node := view.Lookup[*corev1.Node](n.Gateway.View, "", name); node != nil && nodeaddress.Of(node) != "" {
			hosts = append(hosts, nodeaddress.Of(node))
		}
		settings, err := n.Gateway.Authority.ServingTLS(hosts...)
		if err != nil {
			return err
		}
		oneconn.Serve(ctx, conn, settings, liveness.Before(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			err := n.admit(identities, req, name)
			if err == nil {
				err = n.serve(w, req, name, req.URL.Path)
			}
			if err != nil {
				w.Header().Set("Connection", "close") // a stranger keeps no place
				endpoint.Refuse(w, req, err)
			}
		})))
		return nil
	}
}

func (n *Nodes) admit(identities authenticator.Request, req *http.Request, node string) error {
	caller, known, _ := identities.AuthenticateRequest(req)
	if !known {
		return apierrors.NewUnauthorized("Unauthorized")
	}
	if req.Method != http.MethodGet && req.Method != http.MethodHead {
		return apierrors.NewMethodNotSupported(corev1.Resource("nodes"), req.Method)
	}
	if err := n.Gateway.Settle(req.Context()); err != nil {
		return apierrors.NewServiceUnavailable(err.Error())
	}
	choices := subresourcesFor(req.URL.Path)
	for _, subresource := range choices {
		decision, _, _ := rbac.Authorizer{View: n.Gateway.View}.Authorize(req.Context(), authorizer.AttributesRecord{
			User: caller.User, Verb: "get", ResourceRequest: true, APIVersion: "v1", Resource: "nodes", Subresource: subresource, Name: node,
		})
		if decision == authorizer.DecisionAllow {
			return nil
		}
	}
	return apierrors.NewForbidden(corev1.Resource("nodes"), node, fmt.Errorf("user %q cannot get resource %q", caller.User.GetName(), "nodes/"+choices[0]))
}

// subresourcesFor returns those of which any one opens a path, as on a kubelet.
func subresourcesFor(path string) []string {
	switch first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/"); first {
	case "metrics", "stats":
		return []string{first}
	case "healthz", "readyz":
		return []string{"healthz", "proxy"}
	case "pods":
		return []string{"pods", "proxy"}
	}
	return []string{"proxy"}
}
