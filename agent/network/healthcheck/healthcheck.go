// Package healthcheck tells outside load balancers, over HTTP, whether this node
// has endpoints of a Service whose external traffic policy is Local.
package healthcheck

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"coracle/proto"
)

const (
	maxConnections = 64
	timeout        = 10 * time.Second
)

// Ports serves the health check node ports. It is not safe for concurrent use.
type Ports struct {
	node    string
	checks  map[string]*check
	serving sync.WaitGroup
}

type check struct {
	port   int32
	status atomic.Pointer[status]
	// server is nil until the port is ours.
	server   *http.Server
	listener net.Listener
}

// status has the form that load balancers know from Kubernetes.
type status struct {
	Service struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"service"`
	LocalEndpoints      int  `json:"localEndpoints"`
	ServiceProxyHealthy bool `json:"serviceProxyHealthy"`
}

// New returns the ports of a node, none of them open.
func New(node string) *Ports { return &Ports{node: node, checks: map[string]*check{}} }

// Set notes a Service's state under a key. Nil is a Service that is gone.
func (p *Ports) Set(key string, s *proto.Service) {
	port := s.GetHealthCheckNodePort()
	if c := p.checks[key]; c != nil && c.port != port {
		if c.server != nil {
			// The server knows of its listener only once its goroutine has run.
			c.listener.Close()
			c.server.Close()
		}
		delete(p.checks, key)
	}
	if port == 0 {
		return
	}
	if p.checks[key] == nil {
		p.checks[key] = &check{port: port}
	}
	now := &status{ServiceProxyHealthy: true}
	now.Service.Namespace, now.Service.Name = s.Namespace, s.Name
	ready := map[string]bool{}
	for _, e := range s.Endpoints {
		if e.Node == p.node && !e.Terminating {
			ready[e.Ip] = true
		}
	}
	now.LocalEndpoints = len(ready)
	p.checks[key].status.Store(now)
}

// Open begins to serve the ports that are not yet served.
func (p *Ports) Open() error {
	var errs []error
	for _, c := range p.checks {
		if c.server != nil {
			continue
		}
		listener, err := net.Listen("tcp4", fmt.Sprintf(":%d", c.port))
		if err != nil {
			service := c.status.Load().Service
			errs = append(errs, fmt.Errorf("health check of Service %s/%s: %w; free the port on this node", service.Namespace, service.Name, err))
			continue
		}
		c.listener = netutil.LimitListener(listener, maxConnections)
		c.server = &http.Server{Handler: c, ReadTimeout: timeout, WriteTimeout: timeout}
		p.serving.Go(func() { _ = c.server.Serve(c.listener) })
	}
	return errors.Join(errs...)
}

// Close gives up every port.
func (p *Ports) Close() {
	for key := range p.checks {
		p.Set(key, nil)
	}
	p.serving.Wait()
}

func (c *check) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	now := c.status.Load()
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Load-Balancing-Endpoint-Weight", strconv.Itoa(now.LocalEndpoints))
	if now.LocalEndpoints == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(now)
}
