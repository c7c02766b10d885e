package monitoring

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"k8s.io/apiserver/pkg/endpoints/metrics"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// A client can make up paths without end, and each would keep its series for good.
const maxSubjects, maxSubjectBytes = 500, 256

// The library's series belong to the process, and so do these.
var (
	counting atomic.Bool
	subjects subjectSet
)

func startCounting() {
	metrics.Register() // does nothing a second time
	counting.Store(true)
}

// CountRequests keeps Kubernetes' apiserver_request_* series, from the first scrape on.
// A request's context must hold a request.RequestInfo.
func CountRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !counting.Load() {
			next.ServeHTTP(w, req)
			return
		}
		info, _ := request.RequestInfoFrom(req.Context())
		s, scope := subjects.admit(subjectOf(info)), metrics.CleanScope(info)
		verb := metrics.CanonicalVerb(req.Method, scope)
		metrics.InstrumentHandlerFunc(verb, s.group, s.version, s.resource, s.subresource, scope, metrics.APIServerComponent, false, "", next.ServeHTTP)(w, req)
	})
}

type subject struct{ group, version, resource, subresource string }

// subjectOf names a path that is no resource's by its first part, like "/healthz".
func subjectOf(info *request.RequestInfo) subject {
	if info.IsResourceRequest {
		return subject{info.APIGroup, info.APIVersion, info.Resource, info.Subresource}
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(info.Path, "/"), "/")
	return subject{subresource: "/" + first}
}

type subjectSet struct {
	mu    sync.Mutex
	known map[subject]subject
}

// admit returns what to count a request under.
func (set *subjectSet) admit(s subject) subject {
	set.mu.Lock()
	defer set.mu.Unlock()
	if known, found := set.known[s]; found {
		return known
	}
	parts := []*string{&s.group, &s.version, &s.resource, &s.subresource}
	for _, part := range parts {
		if len(set.known) >= maxSubjects || len(*part) > maxSubjectBytes || !utf8.ValidString(*part) {
			return subject{resource: "other"}
		}
		*part = strings.Clone(*part) // it is a slice of a path of any length
	}
	if set.known == nil {
		set.known = map[subject]subject{}
	}
	set.known[s] = s
	return s
}
