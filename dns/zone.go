// Package dns answers a cluster's names from a table and forwards the rest. It
// keeps no cache, so an answer is never older than the table.
package dns

import (
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/miekg/dns"
)

// Service is what DNS knows of a Service. With neither ClusterIP nor
// ExternalName it is headless.
type Service struct {
	Namespace, Name string
	ClusterIP       netip.Addr
	ExternalName    string
	Ports           []Port
	// Endpoints holds only those that have records.
	Endpoints []Endpoint
}

// Port is a port of a Service. Its Protocol is like "TCP".
type Port struct {
	Name, Protocol string
	Number         uint16
}

// Endpoint is an address behind a Service.
type Endpoint struct {
	IP       netip.Addr
	Hostname string
	// Ports holds the target ports, under the names of the Service's.
	Ports []Port
}

func (e Endpoint) label() string {
	if e.Hostname != "" {
		return e.Hostname
	}
	return dashed(e.IP)
}

func dashed(ip netip.Addr) string { return strings.ReplaceAll(ip.String(), ".", "-") }

// Zone is the table of a cluster's names. It is safe for concurrent use.
type Zone struct {
	origin string
	ranges []netip.Prefix

	mu         sync.RWMutex
	namespaces map[string]map[string]*Service
	// owners holds the Services that give an address a PTR record.
	owners map[netip.Addr][]*Service
}

// NewZone returns an empty zone, such as "cluster.local", that also has the
// last word on the reverse names of the ranges.
func NewZone(domain string, ranges ...netip.Prefix) *Zone {
	return &Zone{
		origin:     dns.CanonicalName(domain),
		ranges:     ranges,
		namespaces: map[string]map[string]*Service{},
		owners:     map[netip.Addr][]*Service{},
	}
}

// Set adds or replaces a Service, which the caller must not change afterwards.
func (z *Zone) Set(s *Service) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.remove(s.Namespace, s.Name)
	if z.namespaces[s.Namespace] == nil {
		z.namespaces[s.Namespace] = map[string]*Service{}
	}
	z.namespaces[s.Namespace][s.Name] = s
	for _, ip := range s.addresses() {
		z.owners[ip] = append(z.owners[ip], s)
	}
}

// Remove takes a Service's names away.
func (z *Zone) Remove(namespace, name string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.remove(namespace, name)
}

func (z *Zone) remove(namespace, name string) {
	s := z.namespaces[namespace][name]
	if s == nil {
		return
	}
	delete(z.namespaces[namespace], name)
	if len(z.namespaces[namespace]) == 0 {
		delete(z.namespaces, namespace)
	}
	for _, ip := range s.addresses() {
		z.owners[ip] = slices.DeleteFunc(z.owners[ip], func(owner *Service) bool { return owner == s })
		if len(z.owners[ip]) == 0 {
			delete(z.owners, ip)
		}
	}
}

// addresses returns, without repeats, what the Service's own name stands for.
func (s *Service) addresses() []netip.Addr {
	if s.ClusterIP.IsValid() {
		return []netip.Addr{s.ClusterIP}
	}
	return s.endpointAddresses(func(Endpoint) bool { return true })
}

func (s *Service) endpointAddresses(keep func(Endpoint) bool) []netip.Addr {
	var ips []netip.Addr
	for _, e := range s.Endpoints {
		if keep(e) {
			ips = append(ips, e.IP)
		}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return slices.Compact(ips)
}
