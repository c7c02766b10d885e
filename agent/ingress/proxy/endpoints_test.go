package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"coracle/internal/must"
	"coracle/proto"
)

// Whatever the traffic, an endpoint has no request once it is reported as drained, and no request fails.
func TestDrainedEndpointsGetNothing(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
	pod := func() (*proto.Endpoint, *atomic.Bool) {
		stopped := new(atomic.Bool)
		return r.backend(func(w http.ResponseWriter, request *http.Request) {
			if must.Get(io.Copy(io.Discard, request.Body)); stopped.Load() {
				w.WriteHeader(http.StatusGone)
			}
		}), stopped
	}
	endpoints, stops := make([]*proto.Endpoint, 3), make([]*atomic.Bool, 3)
	for i := range endpoints {
		endpoints[i], stops[i] = pod()
	}
	r.set(ingress("web", toWeb), service("web", endpoints...))
	var clients sync.WaitGroup
	var over atomic.Bool
	progress := make(chan struct{})
	for _, method := range []string{"GET", "GET", "POST", "POST"} {
		clients.Go(func() {
			for !over.Load() {
				r.expect(method, "", "/", "", "")
				select {
				case progress <- struct{}{}:
				default:
				}
			}
		})
	}
	for range 60 {
		for range random.IntN(10) {
			<-progress
		}
		i := random.IntN(len(endpoints))
		old, stop := endpoints[i], stops[i]
		endpoints[i], stops[i] = pod()
		terminating := &proto.Endpoint{Ip: old.Ip, Ports: old.Ports, Terminating: true}
		<-r.set(service("web", append(endpoints, terminating)...))[0].Drained()
		stop.Store(true)
	}
	over.Store(true)
	clients.Wait()
}

// hanging takes requests, and answers none until the request is cancelled or the test lets go.
func (r *rig) hanging() (endpoint *proto.Endpoint, arrived, cancelled, letGo chan struct{}) {
	arrived, cancelled, letGo = make(chan struct{}, 9), make(chan struct{}, 9), make(chan struct{})
	return r.backend(func(w http.ResponseWriter, request *http.Request) {
		arrived <- struct{}{}
		select {
		case <-request.Context().Done():
			cancelled <- struct{}{}
		case <-letGo:
			fmt.Fprint(w, "late")
		}
	}), arrived, cancelled, letGo
}

func TestDrainWaitsForARequest(t *testing.T) {
	r := newRig(t)
	slow, arrived, _, letGo := r.hanging()
	r.set(ingress("web", toWeb), service("web", slow))
	var client sync.WaitGroup
	client.Go(func() { r.expect("GET", "", "/", "", "late") })
	<-arrived
	left := r.set(service("web", r.named("new")))
	r.expect("GET", "", "/", "", "new /")
	select {
	case <-left[0].Drained():
		t.Error("it drained with a request under way")
	default:
	}
	close(letGo)
	client.Wait()
	<-left[0].Drained()
}

func TestARequestLeavesASilentNode(t *testing.T) {
	r := newRig(t)
	dead, arrived, _, _ := r.hanging()
	dead.Node = "silent"
	r.set(ingress("web", toWeb), service("web", dead))
	var client sync.WaitGroup
	client.Go(func() { r.expect("GET", "", "/", "", "live /") })
	client.Go(func() { r.expect("POST", "", "/", "", "502") })
	<-arrived
	<-arrived
	r.set(service("web", r.named("live")))
	client.Wait()
}

func TestTimeoutAndHangUpReachTheBackend(t *testing.T) {
	r := newRig(t)
	slow, arrived, cancelled, _ := r.hanging()
	r.set(ingress("web", toWeb), service("web", slow))
	ctx, hangUp := context.WithCancel(t.Context())
	go send(r.request("GET", "", "/", "").WithContext(ctx))
	<-arrived
	hangUp()
	<-cancelled
	r.set(ingress("web", toWeb+`options {answer_seconds: 1}`))
	r.expect("GET", "", "/", "", "504")
	<-cancelled
}

func TestARefusedConnectionMovesOnWithItsBody(t *testing.T) {
	r := newRig(t)
	refusing := &proto.Endpoint{Ip: "127.0.0.2", Ports: r.named("unused").Ports}
	r.set(ingress("web", toWeb), service("web", refusing, r.named("open")))
	for range 4 {
		r.expect("POST", "", "/", "order", "open / order")
	}
	r.set(service("web", refusing))
	r.expect("GET", "", "/", "", "502")
}

// However a backend ends or oversteps an answer, the next request gets its own.
func TestBackendsThatSpoilAConnection(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	for _, reply := range []string{ok, ok + "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nbad", "HTTP/1.0 200 OK\r\n\r\nok"} {
		r, listener := newRig(t), must.Get(net.Listen("tcp4", "127.0.0.1:0"))
		defer listener.Close()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = http.ReadRequest(bufio.NewReader(conn))
				_, _ = io.WriteString(conn, reply)
				conn.Close()
			}
		}()
		r.set(ingress("web", toWeb), service("web", endpointAt(listener.Addr())))
		for range 3 {
			r.expect("GET", "", "/", "", "ok")
		}
	}
}

func TestAnExternalNameCannotBeTheNodeItself(t *testing.T) {
	r := newRig(t)
	row := ingress("web", toWeb)
	row.GetIngress().Routes[0].Port = r.named("private").Port("")
	r.set(row, &proto.Entry{Key: "web", Value: &proto.Entry_Service{Service: &proto.Service{ExternalName: "127.0.0.1"}}})
	r.expect("GET", "", "/", "", "502")
}

func TestCookieAffinity(t *testing.T) {
	r := newRig(t)
	r.set(ingress("web", toWeb+`options {affinity_cookie: "route=; Path=/"}`), service("web", r.named("a"), r.named("b")))
	first, header := send(r.request("GET", "", "/", ""))
	cookie, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")
	request := r.request("GET", "", "/", "")
	request.Header.Set("Cookie", cookie)
	for range 3 {
		if got, header := send(request); got != first || header.Get("Set-Cookie") != "" {
			t.Fatalf("with the cookie %q, %q answered after %q, and set %q", cookie, got, first, header.Get("Set-Cookie"))
		}
	}
	r.set(service("web", r.named("c")))
	if got, header := send(request); got != "c /" || header.Get("Set-Cookie") == "" {
		t.Errorf("after its endpoint left, the client got %q and no new cookie", got)
	}
}
