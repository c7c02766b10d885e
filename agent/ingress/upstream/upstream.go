// Package upstream sends requests to the endpoints of one port of a Service. It
// chooses for each request, not for each connection, so an endpoint that leaves
// gets no further request on a connection that was kept alive.
package upstream

import (
	"errors"
	"hash/fnv"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"coracle/proto"
)

// maxAttempts is how many endpoints a request may try.
const maxAttempts = 3

// ErrNoEndpoint says that the Service is missing, or has no pod that serves.
var ErrNoEndpoint = errors.New("no endpoint")

// ErrLoop says that a request keeps coming back to the proxy.
var ErrLoop = errors.New("the request goes round in a loop")

// Key says where requests go, and how.
type Key struct {
	Service    string
	Port       int32
	PortName   string
	TLS, HTTP2 bool
	// Patience is how long an endpoint may take to begin its answer. Zero is for ever.
	Patience time.Duration
}

// Upstream is safe for concurrent use, but for Set.
type Upstream struct {
	key       Key
	dialer    *Dialer
	endpoints atomic.Pointer[[]*Endpoint]
	turn      atomic.Uint32
}

// New returns an upstream with no endpoints.
func New(key Key, dialer *Dialer) *Upstream {
	u := &Upstream{key: key, dialer: dialer}
	u.endpoints.Store(new([]*Endpoint))
	return u
}

// Set takes the Service's row, or nil. It returns the endpoints that get no more requests.
func (u *Upstream) Set(service *proto.Service) (left []*Endpoint) {
	before := map[target]*Endpoint{}
	for _, endpoint := range *u.endpoints.Load() {
		before[endpoint.target] = endpoint
	}
	var now []*Endpoint
	for _, t := range u.key.targets(service) {
		if before[t] == nil {
			now = append(now, newEndpoint(t, u.key, u.dialer))
		} else {
			now = append(now, before[t])
			delete(before, t)
		}
	}
	u.endpoints.Store(&now)
	for _, endpoint := range before {
		endpoint.retire()
		left = append(left, endpoint)
	}
	return left
}

type target struct {
	address, node string
	// named says that the address is an ExternalName.
	named bool
}

// targets are the ready endpoints or, with none of those, the terminating ones that still serve.
func (k Key) targets(service *proto.Service) []target {
	number, name, found := k.Port, "", false
	for _, port := range service.GetPorts() {
		if port.GetProtocol() == "TCP" && (port.GetPort() == k.Port || k.PortName != "" && port.GetName() == k.PortName) {
			number, name, found = port.GetPort(), port.GetName(), true
		}
	}
	if host := service.GetExternalName(); host != "" && number != 0 {
		return []target{{address: net.JoinHostPort(host, strconv.Itoa(int(number))), named: true}}
	}
	byTerminating := map[bool][]target{}
	for _, endpoint := range service.GetEndpoints() {
		if port := endpoint.Port(name); found && port != 0 {
			t := target{address: net.JoinHostPort(endpoint.GetIp(), strconv.Itoa(int(port))), node: endpoint.GetNode()}
			byTerminating[endpoint.GetTerminating()] = append(byTerminating[endpoint.GetTerminating()], t)
		}
	}
	return byTerminating[len(byTerminating[false]) == 0]
}

func (t target) id() string {
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, t.address)
	return strconv.FormatUint(hash.Sum64(), 36)
}

// Exchange is one request's way to an endpoint. Call Done when its answer has been passed on.
type Exchange struct {
	*Upstream
	// Affinity names the endpoint that the client prefers, and afterwards the one that answered.
	Affinity string
	holding  *Endpoint
}

// RoundTrip tries other endpoints for as long as that cannot repeat an effect.
func (x *Exchange) RoundTrip(request *http.Request) (*http.Response, error) {
	var failed []*Endpoint
	for err := ErrNoEndpoint; ; {
		if x.holding = x.pick(failed); x.holding == nil {
			return nil, err
		}
		var answer *http.Response
		if answer, err = x.holding.roundTrip(request); err == nil {
			if x.Affinity = x.holding.id; answer.StatusCode == http.StatusSwitchingProtocols {
				x.Done() // a WebSocket never drains
			}
			return answer, nil
		}
		failed = append(failed, x.holding)
		x.Done()
		if len(failed) == maxAttempts || request.Context().Err() != nil || !mayRepeat(request, err) {
			return nil, err
		}
	}
}

// Done lets the endpoint drain.
func (x *Exchange) Done() {
	if x.holding != nil {
		x.holding.release()
		x.holding = nil
	}
}

// pick returns an endpoint that counts the request as its own, or nil.
func (x *Exchange) pick(failed []*Endpoint) *Endpoint {
	for {
		list := x.endpoints.Load()
		endpoint := x.choose(*list, failed)
		if endpoint == nil {
			return nil
		}
		// If it left before it counted the request, it may have been reported as drained.
		if endpoint.hold(); x.endpoints.Load() == list {
			return endpoint
		}
		endpoint.release()
	}
}

func (x *Exchange) choose(endpoints, failed []*Endpoint) *Endpoint {
	first := -1
	if x.Affinity != "" {
		first = slices.IndexFunc(endpoints, func(e *Endpoint) bool { return e.id == x.Affinity })
	}
	if first < 0 {
		first = int(x.turn.Add(1) % (1 << 30))
	}
	for i := range endpoints {
		if endpoint := endpoints[(first+i)%len(endpoints)]; !slices.Contains(failed, endpoint) {
			return endpoint
		}
	}
	return nil
}

func mayRepeat(request *http.Request, err error) bool {
	return Unsent(err) || harmless(request) && !TimedOut(err)
}

// Unsent says whether no connection came about.
func Unsent(err error) bool {
	_, unsent := errors.AsType[dialError](err)
	return unsent
}

// harmless says whether a request may reach a backend twice.
func harmless(request *http.Request) bool {
	return request.Body == nil && (request.Method == http.MethodGet || request.Method == http.MethodHead || request.Method == http.MethodOptions)
}

// TimedOut says whether an endpoint took too long.
func TimedOut(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}
