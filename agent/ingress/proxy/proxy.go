// Package proxy is the process that serves a node's Ingresses. It is apart from the
// agent so that it serves on through the agent's restarts, and so that a flood of
// requests cannot hold up a heartbeat.
package proxy

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"coracle/agent/ingress/router"
	"coracle/agent/ingress/upstream"
	"coracle/proto"
)

// Proxy takes updates from one goroutine.
type Proxy struct {
	dialer    *upstream.Dialer
	router    atomic.Pointer[router.Router]
	sites     map[string]*router.Site
	services  map[string]*proto.Service
	upstreams map[upstream.Key]*upstream.Upstream
	listeners listeners
}

// New returns a proxy that listens nowhere yet.
func New(dialer *upstream.Dialer) *Proxy {
	p := &Proxy{dialer: dialer, sites: map[string]*router.Site{}, services: map[string]*proto.Service{}}
	p.listeners = newListeners(p.router.Load)
	return p
}

// apply returns the endpoints that the update took away.
func (p *Proxy) apply(update *proto.ProxyUpdate) (left []*upstream.Endpoint) {
	p.dialer.Nameserver.Store(new(update.GetNameserver()))
	full := update.GetNumber() == 1
	if full {
		clear(p.sites)
		clear(p.services)
	}
	changed, rerouted := map[string]bool{}, full
	for _, entry := range update.GetEntries() {
		key := entry.GetKey()
		changed[key], rerouted = true, rerouted || p.sites[key] != nil || entry.GetIngress() != nil
		delete(p.sites, key)
		delete(p.services, key)
		if row := entry.GetIngress(); row != nil {
			p.sites[key] = router.Prepare(row)
		} else if row := entry.GetService(); row != nil {
			p.services[key] = row
		}
	}
	if rerouted {
		p.reroute()
	}
	for key, u := range p.upstreams {
		if full || changed[key.Service] {
			left = append(left, u.Set(p.services[key.Service])...)
		}
	}
	if nodes := update.GetSilentNodes(); len(nodes) > 0 {
		p.dialer.Abandon(sets.New(nodes...))
	}
	return left
}

// reroute keeps the upstreams that are still used, and so their connections.
func (p *Proxy) reroute() {
	unused := p.upstreams
	p.upstreams = map[upstream.Key]*upstream.Upstream{}
	p.router.Store(router.New(slices.Collect(maps.Values(p.sites)), func(key upstream.Key) *upstream.Upstream {
		u := cmp.Or(p.upstreams[key], unused[key])
		if u == nil {
			u = upstream.New(key, p.dialer)
			u.Set(p.services[key.Service])
		}
		p.upstreams[key] = u
		delete(unused, key)
		return u
	}))
	for _, u := range unused {
		// A request that the old router has just matched still needs its endpoints.
		time.AfterFunc(longestDrain, func() { u.Set(nil) })
	}
}
