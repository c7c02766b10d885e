package dns

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

const (
	// ttl bounds how long a client that caches can lag behind the table.
	ttl = 5
	// negativeTTL is short because pods ask for peers that are about to exist.
	negativeTTL = 1
	// schemaVersion is that of the Kubernetes DNS specification.
	schemaVersion = "1.1.0"
)

// node is all that the zone holds under one name. The records are the caller's own.
type node struct {
	// exists is also true of a name that only has names below it.
	exists  bool
	records []dns.RR
	// glue holds the addresses of the SRV records' targets.
	glue []dns.RR
}

func nodeOf(records ...dns.RR) node { return node{exists: len(records) > 0, records: records} }

// find looks up a canonical name. It returns the apex of the zone that has the
// last word on the name, or "" if the name is someone else's.
func (z *Zone) find(name, askingNamespace string, qtype uint16) (found node, apex string) {
	z.mu.RLock()
	defer z.mu.RUnlock()
	if dns.IsSubDomain(z.origin, name) {
		return z.forward(name, qtype), z.origin
	}
	if ip, ok := reversed(name); ok {
		found = z.pointers(name, ip)
		if found.exists || slices.ContainsFunc(z.ranges, func(r netip.Prefix) bool { return r.Contains(ip) }) {
			return found, "in-addr.arpa."
		}
		return node{}, ""
	}
	for _, full := range z.expansions(name, askingNamespace) {
		if found = z.forward(full, qtype); len(found.records) > 0 {
			return found, z.origin
		}
	}
	return node{}, ""
}

// expansions returns what a short name may stand for, for clients that skip the
// search list. A Service "example" in a namespace "com" must not capture
// everyone's "example.com.", so another namespace counts only before "svc".
func (z *Zone) expansions(name, namespace string) []string {
	if namespace == "" || name == "." {
		return nil
	}
	full := []string{name + namespace + ".svc." + z.origin}
	if strings.HasSuffix(name, "."+namespace+".") {
		full = append(full, name+"svc."+z.origin)
	}
	if strings.HasSuffix(name, ".svc.") {
		full = append(full, name+z.origin)
	}
	return full
}

func (z *Zone) forward(name string, qtype uint16) node {
	labels := dns.SplitDomainName(name)
	labels = labels[:len(labels)-dns.CountLabel(z.origin)]
	if len(labels) == 0 {
		return nodeOf(z.authority(name))
	}
	below, top := labels[:len(labels)-1], labels[len(labels)-1]
	switch {
	case top == "svc":
		return z.underSvc(name, below, qtype)
	case top == "pod":
		return underPod(name, below)
	case top == "dns-version" && len(below) == 0:
		return nodeOf(&dns.TXT{Hdr: header(name, dns.TypeTXT), Txt: []string{schemaVersion}})
	}
	return node{}
}

func underPod(name string, labels []string) node {
	if len(labels) != 2 {
		return node{exists: len(labels) < 2}
	}
	ip, err := netip.ParseAddr(strings.ReplaceAll(labels[0], "-", "."))
	if err != nil || !ip.Is4() {
		return node{}
	}
	return nodeOf(addressRecords(name, ip)...)
}

func (z *Zone) underSvc(name string, labels []string, qtype uint16) node {
	if len(labels) == 0 {
		return node{exists: true}
	}
	services := z.namespaces[labels[len(labels)-1]]
	if len(labels) == 1 {
		return node{exists: services != nil}
	}
	s, below := services[labels[len(labels)-2]], labels[:len(labels)-2]
	switch {
	case s == nil || len(below) > 2:
		return node{}
	case s.ExternalName != "":
		if len(below) > 0 {
			return node{}
		}
		return nodeOf(&dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: dns.Fqdn(s.ExternalName)})
	case len(below) == 0:
		found := nodeOf(addressRecords(name, s.addresses()...)...)
		if qtype == dns.TypeSRV {
			z.addPorts(&found, name, s, func(Port) bool { return true })
		}
		return found
	case strings.HasPrefix(below[len(below)-1], "_"):
		return z.underProtocol(name, s, below)
	case len(below) == 1:
		return nodeOf(addressRecords(name, s.endpointAddresses(func(e Endpoint) bool { return e.label() == below[0] })...)...)
	}
	return node{}
}

// underProtocol answers for "_http._tcp", and for its parent "_tcp".
func (z *Zone) underProtocol(name string, s *Service, labels []string) node {
	var found node
	protocol := labels[len(labels)-1][1:]
	z.addPorts(&found, name, s, func(p Port) bool {
		return p.Name != "" && strings.EqualFold(p.Protocol, protocol) && (len(labels) == 1 || labels[0] == "_"+p.Name)
	})
	if len(labels) == 1 {
		return node{exists: found.exists}
	}
	return found
}

// addPorts adds an SRV record for each place where a kept port is served.
func (z *Zone) addPorts(to *node, name string, s *Service, keep func(Port) bool) {
	seen := map[any]bool{}
	add := func(target string, ip netip.Addr, port uint16) {
		srv := dns.SRV{Hdr: header(name, dns.TypeSRV), Weight: 100, Port: port, Target: target}
		if !seen[srv] {
			to.records = append(to.records, &srv)
		}
		glue := [2]any{target, ip}
		if !seen[glue] {
			to.glue = append(to.glue, addressRecords(target, ip)...)
		}
		to.exists, seen[srv], seen[glue] = true, true, true
	}
	ports := s.Ports
	if len(ports) == 0 {
		// Peers find each other by SRV also through a headless Service with no ports.
		ports = []Port{{}}
	}
	for _, port := range ports {
		if !keep(port) {
			continue
		}
		if s.ClusterIP.IsValid() {
			add(z.nameOf(s), s.ClusterIP, port.Number)
			continue
		}
		for _, e := range s.Endpoints {
			if target := e.target(port.Name); target != 0 || len(s.Ports) == 0 {
				add(e.label()+"."+z.nameOf(s), e.IP, target)
			}
		}
	}
}

func (z *Zone) pointers(name string, ip netip.Addr) node {
	var named, unnamed []string
	for _, s := range z.owners[ip] {
		if s.ClusterIP == ip {
			named = append(named, z.nameOf(s))
		}
		for _, e := range s.Endpoints {
			if e.IP == ip && e.Hostname != "" {
				named = append(named, e.label()+"."+z.nameOf(s))
			} else if e.IP == ip {
				unnamed = append(unnamed, e.label()+"."+z.nameOf(s))
			}
		}
	}
	// Most clients read only the first record, so a pod's own hostname leads.
	slices.Sort(named)
	slices.Sort(unnamed)
	var records []dns.RR
	for _, target := range slices.Compact(append(named, unnamed...)) {
		records = append(records, &dns.PTR{Hdr: header(name, dns.TypePTR), Ptr: target})
	}
	return nodeOf(records...)
}

func (z *Zone) nameOf(s *Service) string { return s.Name + "." + s.Namespace + ".svc." + z.origin }

func (z *Zone) authority(apex string) dns.RR {
	soa := &dns.SOA{
		Hdr: header(apex, dns.TypeSOA), Ns: "ns.dns." + z.origin, Mbox: "hostmaster." + z.origin,
		Serial: 1, Refresh: 7200, Retry: 1800, Expire: 86400, Minttl: negativeTTL,
	}
	soa.Hdr.Ttl = negativeTTL
	return soa
}

// reversed reads 10.96.0.1 out of "1.0.96.10.in-addr.arpa.".
func reversed(name string) (netip.Addr, bool) {
	octets, ok := strings.CutSuffix(name, ".in-addr.arpa.")
	if !ok {
		return netip.Addr{}, false
	}
	labels := strings.Split(octets, ".")
	slices.Reverse(labels)
	ip, err := netip.ParseAddr(strings.Join(labels, "."))
	return ip, err == nil && ip.Is4()
}

func addressRecords(name string, ips ...netip.Addr) []dns.RR {
	records := make([]dns.RR, len(ips))
	for i, ip := range ips {
		if ip.Is4() {
			records[i] = &dns.A{Hdr: header(name, dns.TypeA), A: ip.AsSlice()}
		} else {
			records[i] = &dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: ip.AsSlice()}
		}
	}
	return records
}

func header(name string, rrtype uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: ttl}
}

// target returns zero for a port that the endpoint does not serve.
func (e Endpoint) target(name string) uint16 {
	for _, port := range e.Ports {
		if port.Name == name {
			return port.Number
		}
	}
	return 0
}
