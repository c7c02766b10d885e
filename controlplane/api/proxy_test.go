package api_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/api"
	"coracle/controlplane/plan"
	"coracle/internal/must"
)

// echoRequest answers with where a request arrived and what it asked for.
func echoRequest(_ context.Context, pod *corev1.Pod, port int32, stream io.ReadWriter) error {
	if port == 1 {
		return errors.New("connection refused")
	}
	req, err := http.ReadRequest(bufio.NewReader(stream))
	if err == nil {
		status := "200 OK"
		if upgrade := req.Header.Get("Upgrade"); upgrade != "" {
			status = "101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + upgrade
		}
		_, err = fmt.Fprintf(stream, "HTTP/1.1 %s\r\n\r\n%s:%d %s", status, pod.Name, port, req.RequestURI)
	}
	return err
}

func TestProxiesFindThePodAndPort(t *testing.T) {
	c := start(t, func(config *api.Config) { config.Forward = echoRequest })
	pod := newPod("web")
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8080}, {Name: "admin", ContainerPort: 9090}}
	pod = write(c, plan.Create, pod)
	pod.Status.PodIP = "10.244.0.5"
	write(c, plan.UpdateStatus, pod)
	write(c, plan.Create, newService("front", ""))
	write(c, plan.Create, &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: "default", Name: "front", Labels: map[string]string{discoveryv1.LabelServiceName: "front"}},
		AddressType: "IPv4", Ports: []discoveryv1.EndpointPort{{Port: new(int32(8081))}},
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"10.244.0.5"}, TargetRef: &corev1.ObjectReference{Kind: "Pod", Name: "web"}}},
	})
	const namespace = "/api/v1/namespaces/default/"
	client := c.http()
	for path, want := range map[string]string{
		"pods/web/proxy":             "web:8080 /",
		"pods/web:admin/proxy/a/b/":  "web:9090 /a/b/",
		"pods/web:81/proxy/a?b=c":    "web:81 /a?b=c",
		"pods/web:1/proxy/":          "error trying to reach service",
		"pods/none/proxy/":           "not found",
		"services/front/proxy/":      "web:8081 /",
		"services/front:80/proxy/x":  "web:8081 /x",
		"services/front:81/proxy/":   "no endpoints available",
		"services/kubernetes/proxy/": "no endpoints available",
	} {
		response := must.Get(client.Get(c.url + namespace + path))
		if got := string(must.Get(io.ReadAll(response.Body))); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
		response.Body.Close()
	}
	upgrade := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, c.url+namespace+"pods/web/proxy/socket?room=1", nil))
	upgrade.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	response := must.Get(client.Do(upgrade))
	defer response.Body.Close()
	wantEqual(t, "where an upgrade arrives", string(must.Get(io.ReadAll(response.Body))), "web:8080 /socket?room=1")
	asAnn := func() error {
		return c.as("ann").RESTClient().Get().AbsPath(namespace + "pods/web/proxy/a").Do(t.Context()).Error()
	}
	wantRefusal(t, asAnn(), metav1.StatusReasonForbidden, "pods/proxy")
	write(c, plan.Create, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "proxy"}, Rules: rule("get", "", "pods/proxy")})
	write(c, plan.Create, roleBinding("ann", "proxy", "ann"))
	must.Do(asAnn())
}
