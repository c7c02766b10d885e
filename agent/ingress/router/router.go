// Package router finds the route and the certificate for a request, and passes
// the request on with the standard library's reverse proxy.
package router

import (
	"cmp"
	"crypto/tls"
	"slices"
	"strings"

	"coracle/agent/ingress/upstream"
	"coracle/proto"
)

// Router serves a fixed set of Ingresses.
type Router struct {
	routes       map[string][]*route // by host, in the order in which they are tried
	defaults     map[string]*route
	certificates map[string]*tls.Certificate
}

// New merges the sites. Of two that claim one thing, the older has it.
func New(sites []*Site, upstreamOf func(upstream.Key) *upstream.Upstream) *Router {
	router := &Router{map[string][]*route{}, map[string]*route{}, map[string]*tls.Certificate{}}
	slices.SortFunc(sites, func(a, b *Site) int {
		return cmp.Or(cmp.Compare(a.GetCreatedUnix(), b.GetCreatedUnix()), cmp.Compare(a.GetName(), b.GetName()))
	})
	for _, site := range sites {
		for _, r := range site.routes {
			r.upstream = upstreamOf(r.key())
			if r.Match != proto.IngressRoute_MATCH_DEFAULT {
				router.routes[r.Host] = append(router.routes[r.Host], &r)
			} else if held := router.defaults[r.Host]; held == nil || r.Host == "" && len(site.routes) == 1 && len(held.site.routes) > 1 {
				// An Ingress that has nothing but a default backend was made to be that.
				router.defaults[r.Host] = &r
			}
		}
		for host, certificate := range site.certificates {
			offer(router.certificates, certificate, host)
		}
	}
	for _, routes := range router.routes {
		slices.SortStableFunc(routes, func(a, b *route) int {
			return cmp.Or(cmp.Compare(b.length(), a.length()), cmp.Compare(a.Match, b.Match))
		})
	}
	return router
}

// length counts the root as "/", however it is written.
func (r *route) length() int { return max(1, len(r.Path)) }

// find tries the closest host first, and the rules for any host last.
func (router *Router) find(host, path string) *route {
	if r := router.findOn(host, path); r != nil {
		return r
	}
	wild := wildcardOf(host)
	if r := cmp.Or(router.findOn(wild, path), router.defaults[host], router.defaults[wild]); r != nil {
		return r
	}
	return cmp.Or(router.findOn("", path), router.defaults[""])
}

func (router *Router) findOn(host, path string) *route {
	for _, r := range router.routes[host] {
		if r.matches(path) {
			return r
		}
	}
	return nil
}

// wildcardOf returns the wildcard that covers a name. It stands for one label.
func wildcardOf(host string) string {
	if dot := strings.IndexByte(host, '.'); dot > 0 {
		return "*" + host[dot:]
	}
	return host
}

// Certificate returns the one for the name that a client asked for, or nil.
func (router *Router) Certificate(name string) *tls.Certificate {
	name = strings.ToLower(name)
	return cmp.Or(router.certificates[name], router.certificates[wildcardOf(name)], router.certificates[""])
}

func (router *Router) hasTLS(host string) bool {
	return slices.ContainsFunc([]string{host, wildcardOf(host), ""}, func(listed string) bool {
		_, has := router.certificates[listed]
		return has
	})
}
