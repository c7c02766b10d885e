package router

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

func (router *Router) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if !strings.HasPrefix(request.URL.Path, "/") {
		http.Error(w, "the request has no path", http.StatusBadRequest)
		return
	}
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: request.Host}).Hostname()), ".")
	path := normal(request.URL.Path)
	r := router.find(host, path)
	if r == nil {
		http.Error(w, "no Ingress has a rule for this host and path", http.StatusNotFound)
		return
	}
	client, _ := netip.ParseAddrPort(request.RemoteAddr)
	target, contained := r.target(request.URL, path)
	switch options := r.site.options; {
	case options.GetClosed():
		http.Error(w, "this Ingress is not served; its events say why", http.StatusServiceUnavailable)
	case !r.site.admits(client.Addr()):
		http.Error(w, "this Ingress does not admit your address", http.StatusForbidden)
	case request.TLS == nil && (options.GetForceTlsRedirect() || options.GetTlsRedirect() && router.hasTLS(host)):
		http.Redirect(w, request, "https://"+host+request.URL.RequestURI(), http.StatusPermanentRedirect)
	case options.GetRedirect() != "":
		http.Redirect(w, request, options.GetRedirect(), int(options.GetRedirectStatus()))
	case path == "/" && len(options.GetAppRoot()) > len("/"):
		http.Redirect(w, request, options.GetAppRoot(), http.StatusFound)
	case options.GetMaxBodyBytes() > 0 && request.ContentLength > options.GetMaxBodyBytes():
		refuse(w, request, &http.MaxBytesError{})
	case !contained:
		http.Error(w, "the path would leave its rewrite target", http.StatusBadRequest)
	default:
		r.forward(w, request, target, client.Addr())
	}
}

func (s *Site) admits(client netip.Addr) bool {
	holds := func(prefix netip.Prefix) bool { return prefix.Contains(client) }
	return !slices.ContainsFunc(s.denied, holds) && (len(s.allowed) == 0 || slices.ContainsFunc(s.allowed, holds))
}
