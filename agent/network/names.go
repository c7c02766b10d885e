package network

import (
	"fmt"
	"net/netip"
	"slices"

	"coracle/agent/network/addressing"
	"coracle/dns"
	"coracle/proto"
)

const hostResolvConf = "/etc/resolv.conf"

// Nameservers returns the cluster's nameservers for a pod's resolv.conf. The
// second is answered by other nodes, in case this node's agent hangs.
func (n *Network) Nameservers() []string {
	return []string{n.plan.DNS().String(), n.plan.SpareDNS().String()}
}

// SearchDomains returns the cluster's part of a pod's search list.
func (n *Network) SearchDomains(namespace string) []string {
	domain := n.config.Settings.Domain
	return []string{namespace + ".svc." + domain, "svc." + domain, domain}
}

// HostResolver returns the host's resolver settings as a pod can use them. A pod
// cannot reach a server on the host's loopback or by IPv6, so if there is no
// other it gets the cluster's, which forward to those.
func (n *Network) HostResolver() (nameservers, searches, options []string) {
	conf := dns.ReadResolvConf(hostResolvConf)
	for _, ip := range conf.Nameservers {
		if ip.Is4() && !ip.IsLoopback() {
			nameservers = append(nameservers, ip.String())
		}
	}
	if len(nameservers) == 0 {
		nameservers = n.Nameservers()
	}
	return nameservers, conf.Searches, conf.Options
}

func (n *Network) newNameServer() *dns.Server {
	return &dns.Server{
		Zone:      dns.NewZone(n.config.Settings.Domain, n.plan.Cluster, n.plan.Services),
		Forwarder: &dns.Forwarder{Upstreams: n.upstreams},
		Identify: func(ip netip.Addr) dns.Asker {
			return dns.Asker{
				Namespace: n.links.NamespaceOf(ip),
				InCluster: n.plan.Cluster.Contains(ip) || ip == n.plan.DNS() || ip == n.plan.Node,
			}
		},
	}
}

// listenForQueries takes the address that this node's pods ask, and the one that other nodes' pods are led to.
func (n *Network) listenForQueries() error {
	for _, ip := range []netip.Addr{n.plan.DNS(), n.plan.Gateway()} {
		if err := n.names.Listen(netip.AddrPortFrom(ip, addressing.DNSPort)); err != nil {
			return fmt.Errorf("serve DNS: %w; stop the other agent, or have the host's DNS server listen on its own addresses only", err)
		}
	}
	return nil
}

// upstreams reads the host's settings afresh, as DHCP and VPNs change them. The
// agent is on the host's network, so a stub such as 127.0.0.53 serves it well.
func (n *Network) upstreams() []netip.AddrPort {
	ours := []netip.Addr{n.plan.DNS(), n.plan.SpareDNS(), n.plan.Gateway()}
	var upstreams []netip.AddrPort
	for _, ip := range dns.ReadResolvConf(hostResolvConf).Nameservers {
		if !slices.Contains(ours, ip) {
			upstreams = append(upstreams, netip.AddrPortFrom(ip, addressing.DNSPort))
		}
	}
	return upstreams
}

func recordsOf(s *proto.Service) *dns.Service {
	records := &dns.Service{Namespace: s.Namespace, Name: s.Name, ExternalName: s.ExternalName}
	// A headless Service has no address to parse.
	records.ClusterIP, _ = netip.ParseAddr(s.ClusterIp)
	for _, port := range s.Ports {
		records.Ports = append(records.Ports, dns.Port{Name: port.Name, Protocol: port.Protocol, Number: uint16(port.Port)})
	}
	for _, e := range s.Endpoints {
		if ip, err := netip.ParseAddr(e.Ip); err == nil && !e.Terminating {
			endpoint := dns.Endpoint{IP: ip, Hostname: e.Hostname}
			for _, target := range e.Ports {
				endpoint.Ports = append(endpoint.Ports, dns.Port{Name: target.Name, Number: uint16(target.Port)})
			}
			records.Endpoints = append(records.Endpoints, endpoint)
		}
	}
	return records
}
