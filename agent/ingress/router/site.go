package router

import (
	"crypto/tls"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"coracle/agent/ingress/upstream"
	"coracle/proto"
)

const defaultPatience = time.Minute

// Site is an Ingress, made ready for use.
type Site struct {
	*proto.Ingress
	options         *proto.IngressOptions
	routes          []route
	certificates    map[string]*tls.Certificate // nil for a host whose Secret is of no use
	allowed, denied []netip.Prefix
	cookie          *http.Cookie
}

type route struct {
	*proto.IngressRoute
	site     *Site
	pattern  *regexp.Regexp
	upstream *upstream.Upstream
}

// Prepare leaves out what it cannot parse. The server has told the user of that.
func Prepare(row *proto.Ingress) *Site {
	options := row.GetOptions()
	s := &Site{
		Ingress: row, options: options, certificates: map[string]*tls.Certificate{},
		allowed: parseRanges(options.GetAllowed()), denied: parseRanges(options.GetDenied()),
	}
	s.cookie, _ = http.ParseSetCookie(options.GetAffinityCookie())
	for _, given := range row.GetRoutes() {
		r := route{IngressRoute: given, site: s}
		if given.GetMatch() == proto.IngressRoute_MATCH_PATTERN {
			if r.pattern, _ = regexp.Compile("(?is)^(?:" + given.GetPath() + ")"); r.pattern == nil {
				continue
			}
		}
		s.routes = append(s.routes, r)
	}
	for _, given := range row.GetCertificates() {
		var usable *tls.Certificate
		if pair, err := tls.X509KeyPair(given.GetChain(), given.GetKey()); err == nil {
			usable = &pair
		}
		offer(s.certificates, usable, given.GetHosts()...)
	}
	return s
}

// offer gives the certificate to those of the hosts that have none yet.
func offer(certificates map[string]*tls.Certificate, certificate *tls.Certificate, hosts ...string) {
	for _, host := range hosts {
		if certificates[host] == nil {
			certificates[host] = certificate
		}
	}
}

func parseRanges(texts []string) []netip.Prefix {
	ranges := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		ranges[i], _ = netip.ParsePrefix(text) // the zero range holds no address
	}
	return ranges
}

func (r *route) key() upstream.Key {
	key := upstream.Key{
		Service: r.GetService(), Port: r.GetPort(), PortName: r.GetPortName(), TLS: r.GetTls(), HTTP2: r.GetHttp2(),
		Patience: time.Duration(r.site.options.GetAnswerSeconds()) * time.Second,
	}
	// A gRPC stream may say nothing for hours.
	if key.Patience == 0 && !key.HTTP2 {
		key.Patience = defaultPatience
	}
	return key
}

func (r *route) matches(path string) bool {
	rest, begins := strings.CutPrefix(path, r.Path)
	switch r.Match {
	case proto.IngressRoute_MATCH_EXACT:
		return begins && rest == ""
	case proto.IngressRoute_MATCH_SEGMENTS:
		return begins && (rest == "" || rest[0] == '/')
	case proto.IngressRoute_MATCH_PATTERN:
		return r.pattern.MatchString(path)
	}
	return begins
}
