package proxy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	"coracle/agent/ingress/upstream"
	"coracle/internal/must"
	"coracle/proto"
)

// rig is a proxy on loopback, with real backends.
type rig struct {
	*Proxy
	t             *testing.T
	plain, secure string
	number        uint64
}

func newRig(t *testing.T) *rig {
	r := &rig{Proxy: New(&upstream.Dialer{}), t: t}
	r.set()
	for secure, address := range map[bool]*string{false: &r.plain, true: &r.secure} {
		listener := must.Get(net.Listen("tcp4", "127.0.0.1:0"))
		*address = listener.Addr().String()
		t.Cleanup(r.listeners.serve(listener, secure))
	}
	return r
}

func (r *rig) set(entries ...*proto.Entry) []*upstream.Endpoint {
	r.number++
	return r.apply(&proto.ProxyUpdate{Number: r.number, Entries: entries, SilentNodes: []string{"silent"}})
}

// ingress is a row in protobuf's text form. Its routes lead to port 80.
func ingress(name, text string) *proto.Entry {
	row := &proto.Ingress{}
	must.Get(0, prototext.Unmarshal([]byte(text), row))
	row.Name = name
	for _, route := range row.Routes {
		route.Port = 80
	}
	return &proto.Entry{Key: "Ingress " + name, Value: &proto.Entry_Ingress{Ingress: row}}
}

const toWeb = `routes {match: MATCH_DEFAULT service: "web"} `

func service(name string, endpoints ...*proto.Endpoint) *proto.Entry {
	row := &proto.Service{Ports: []*proto.ServicePort{{Protocol: "TCP", Port: 80}}, Endpoints: endpoints}
	return &proto.Entry{Key: name, Value: &proto.Entry_Service{Service: row}}
}

func endpointAt(address net.Addr) *proto.Endpoint {
	return &proto.Endpoint{Ip: "127.0.0.1", Ports: []*proto.TargetPort{{Port: int32(address.(*net.TCPAddr).Port)}}}
}

func (r *rig) backend(handler http.HandlerFunc) *proto.Endpoint {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	r.t.Cleanup(server.Close)
	return endpointAt(server.Listener.Addr())
}

// named answers with its name, the request's target and its body.
func (r *rig) named(name string) *proto.Endpoint {
	return r.backend(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		fmt.Fprint(w, name, " ", request.RequestURI, " ", string(body))
	})
}

func (r *rig) request(method, host, target, body string) *http.Request {
	request := must.Get(http.NewRequestWithContext(r.t.Context(), method, "http://"+r.plain+target, strings.NewReader(body)))
	request.Host = host
	return request
}

// send returns the answer's body, or else its status and location.
func send(request *http.Request) (string, http.Header) {
	answer, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err.Error(), nil
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if answer.StatusCode != http.StatusOK || err != nil {
		body = fmt.Append(nil, answer.StatusCode, " ", answer.Header.Get("Location"))
	}
	return strings.TrimSpace(string(body)), answer.Header
}

func (r *rig) expect(method, host, target, body, want string) {
	r.t.Helper()
	if got, _ := send(r.request(method, host, target, body)); got != want {
		r.t.Errorf("%s %s%s: got %q, want %q", method, host, target, got, want)
	}
}
