package ingress

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"coracle/proto"
)

const nginxPrefix = "nginx.ingress.kubernetes.io/"

// Problem is a part of an Ingress that is not honoured.
type Problem struct {
	Field *field.Path
	Why   string
	// Closes says that the Ingress is not safe to serve without that part.
	Closes bool
}

func (p Problem) String() string { return p.Field.String() + ": " + p.Why }

// settings is what an Ingress's annotations ask for.
type settings struct {
	*proto.IngressOptions
	rewrite          string
	patterns, sticky bool
	protocol         string
	cookie           http.Cookie
}

// readAnnotation knows ingress-nginx's annotations by their names without the prefix.
func (s *settings) readAnnotation(name, value string) (known bool, err error) {
	switch name {
	case "rewrite-target":
		s.rewrite, err = parseRewrite(value)
	case "use-regex":
		s.patterns, err = parseSwitch(value)
	case "backend-protocol":
		s.protocol, err = parseChoice(strings.ToUpper(value), "HTTP", "HTTPS", "GRPC", "GRPCS")
	case "ssl-redirect":
		s.TlsRedirect, err = parseSwitch(value)
	case "force-ssl-redirect":
		s.ForceTlsRedirect, err = parseSwitch(value)
	case "permanent-redirect":
		s.Redirect, err = parseURL(value)
		s.RedirectStatus = http.StatusMovedPermanently
	case "temporal-redirect":
		s.Redirect, err = parseURL(value)
		s.RedirectStatus = http.StatusFound
	case "app-root":
		s.AppRoot, err = parsePath(value)
	case "x-forwarded-prefix":
		s.ForwardedPrefix, err = parsePath(value)
	case "upstream-vhost":
		s.BackendHost, err = parseHost(value)
	case "allowlist-source-range", "whitelist-source-range":
		s.Allowed, err = parseRanges(value)
	case "denylist-source-range":
		s.Denied, err = parseRanges(value)
	case "proxy-body-size":
		s.MaxBodyBytes, err = parseSize(value)
	case "proxy-read-timeout":
		s.AnswerSeconds, err = parseSeconds(value)
	case "affinity":
		_, err = parseChoice(value, "cookie")
		s.sticky = true
	case "session-cookie-name":
		s.cookie.Name = value
		err = s.cookie.Valid()
	case "session-cookie-path":
		s.cookie.Path, err = parsePath(value)
	case "session-cookie-max-age", "session-cookie-expires":
		var seconds int64
		seconds, err = parseSeconds(value)
		s.cookie.MaxAge = int(seconds)
	case "canary":
		if canary, _ := parseSwitch(value); canary {
			err = errors.New("traffic is not split between Ingresses; put coracle/canary on the Deployment")
		}
	default:
		return false, nil
	}
	return true, err
}

// guards says whether an annotation may be what keeps strangers out.
func guards(name string) bool {
	return slices.ContainsFunc([]string{
		"auth", "jwt", "oidc", "snippet", "modsecurity", "owasp", "waf", "middlewares", "plugins",
		"source-range", "cidrs", "allowlist", "whitelist", "denylist", "blacklist", "allow-list", "deny-list",
	}, func(word string) bool { return strings.Contains(name, word) })
}

// foreign says whether an annotation is meant for some Ingress controller.
func foreign(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return strings.HasSuffix(domain, "ingress.kubernetes.io") ||
		slices.Contains([]string{"nginx.org", "nginx.com", "haproxy.org", "haproxy.com", "haproxy-ingress.github.io", "konghq.com", "projectcontour.io"}, domain)
}

func readSettings(ingress *networkingv1.Ingress) (s settings, problems []Problem) {
	s = settings{IngressOptions: &proto.IngressOptions{}, cookie: http.Cookie{Name: "INGRESSCOOKIE", Path: "/", HttpOnly: true}}
	for _, key := range slices.Sorted(maps.Keys(ingress.Annotations)) {
		if !foreign(key) {
			continue
		}
		at := field.NewPath("metadata", "annotations").Key(key)
		switch known, err := s.readAnnotation(strings.TrimPrefix(key, nginxPrefix), strings.TrimSpace(ingress.Annotations[key])); {
		case err != nil:
			problems = append(problems, Problem{at, err.Error(), true})
		case known:
		case guards(key):
			problems = append(problems, Problem{at, "the built-in Ingress cannot enforce it; remove it, or install that controller and name its class", true})
		default:
			problems = append(problems, Problem{at, "has no effect on the built-in Ingress; docs/ingress.md lists the annotations that do", false})
		}
	}
	if s.sticky {
		s.AffinityCookie = s.cookie.String()
	}
	return s, problems
}
