package dns

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
)

// maxAliases bounds a chain of ExternalName Services, which may be a circle.
const maxAliases = 8

// Asker is what is known of a query's source.
type Asker struct {
	// Namespace is that of the asking pod, if it is on this node.
	Namespace string
	// InCluster lets the asker look up outside names.
	InCluster bool
}

// answer returns the reply to a query, before it is cut to size, and the outside name that the forwarder must add to it, if any.
func (s *Server) answer(query *dns.Msg, client net.Addr) (reply *dns.Msg, outside string) {
	// A cut-off message has fewer questions than its header counts.
	if len(query.Question) != 1 {
		return new(dns.Msg).SetRcodeFormatError(query), ""
	}
	asker := s.Identify(client.(interface{ AddrPort() netip.AddrPort }).AddrPort().Addr().Unmap())
	reply = new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = asker.InCluster
	question := query.Question[0]
	switch opt := query.IsEdns0(); {
	case query.Opcode != dns.OpcodeQuery:
		reply.Rcode = dns.RcodeNotImplemented
	case opt != nil && opt.Version() != 0:
		reply.Rcode = dns.RcodeBadVers
	case question.Qclass != dns.ClassINET || question.Qtype == dns.TypeAXFR || question.Qtype == dns.TypeIXFR:
		reply.Rcode = dns.RcodeRefused
	default:
		if outside = s.Zone.resolve(reply, asker.Namespace); asker.InCluster {
			return reply, outside
		} else if outside != "" && len(reply.Answer) == 0 {
			reply.Rcode = dns.RcodeRefused
		}
	}
	return reply, ""
}

// fit cuts a reply to the size that its client takes.
func fit(reply, query *dns.Msg, transport string) *dns.Msg {
	size := dns.MinMsgSize
	if opt := query.IsEdns0(); opt != nil {
		size = min(int(opt.UDPSize()), dns.DefaultMsgSize)
		reply.SetEdns0(udpSize, opt.Do())
	}
	if transport == "tcp" {
		size = dns.MaxMsgSize
	}
	reply.Truncate(size)
	return reply
}

// resolve fills in as much of the reply as the zone knows, and returns the
// outside name that is still to be looked up, if any.
func (z *Zone) resolve(reply *dns.Msg, askingNamespace string) (outside string) {
	name, qtype := reply.Question[0].Name, reply.Question[0].Qtype
	for range maxAliases {
		found, apex := z.find(dns.CanonicalName(name), askingNamespace, qtype)
		if apex == "" {
			return name
		}
		reply.Authoritative = true
		for _, record := range found.records {
			// The owner is the name as it was asked: short, or in mixed case.
			record.Header().Name = name
		}
		alias := aliasOf(found)
		if alias == nil || qtype == dns.TypeCNAME {
			z.conclude(reply, found, apex)
			return ""
		}
		reply.Answer = append(reply.Answer, alias)
		name, askingNamespace = alias.Target, ""
	}
	reply.Answer, reply.Rcode = nil, dns.RcodeServerFailure
	return ""
}

func aliasOf(found node) *dns.CNAME {
	if len(found.records) != 1 {
		return nil
	}
	alias, _ := found.records[0].(*dns.CNAME)
	return alias
}

func (z *Zone) conclude(reply *dns.Msg, found node, apex string) {
	qtype := reply.Question[0].Qtype
	records := slices.DeleteFunc(found.records, func(record dns.RR) bool {
		return qtype != dns.TypeANY && record.Header().Rrtype != qtype
	})
	switch qtype {
	case dns.TypeA:
		// Clients take the first address, so this spreads a headless Service's load.
		rand.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
	case dns.TypeSRV:
		reply.Extra = found.glue
	}
	reply.Answer = append(reply.Answer, records...)
	if len(records) == 0 {
		reply.Ns = []dns.RR{z.authority(apex)}
	}
	if !found.exists {
		reply.Rcode = dns.RcodeNameError
	}
}
