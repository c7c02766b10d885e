package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/waiting"
	"coracle/internal/doze"
)

const (
	maxRequests    = 400
	maxStreams     = 2000
	requestTimeout = time.Minute
)

// withLimits refuses a request at once when too many are open or its body is too large.
// Watches, sessions, uploads and requests to extension servers are counted apart, and have no deadline.
func withLimits(next http.Handler, isStream func(*request.RequestInfo) bool) http.Handler {
	requests, streams := semaphore.NewWeighted(maxRequests), semaphore.NewWeighted(maxStreams)
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		doze.Wake()
		info, _ := request.RequestInfoFrom(req.Context())
		lasting := info.Verb == "watch" || isStream(info) || strings.HasPrefix(info.Path, extensionPrefix)
		open, limit := requests, maxRequests
		if lasting {
			open, limit = streams, maxStreams
		}
		if !open.TryAcquire(1) {
			endpoint.Refuse(w, req, apierrors.NewTooManyRequests(fmt.Sprintf("%d requests like this one are open already; try again shortly", limit), 1))
			return
		}
		defer func() { open.Release(1) }()
		if lasting {
			next.ServeHTTP(w, req)
			return
		}
		// Requests that wait for a webhook must leave room for those that need none.
		ctx, stop := waiting.Watch(req.Context(), func() {
			if streams.TryAcquire(1) {
				requests.Release(1)
				open = streams
			}
		})
		defer stop()
		serveBounded(next, w, req.WithContext(ctx))
	})
}

// serveBounded keeps a client that sends or reads slowly from holding its place for long.
func serveBounded(next http.Handler, w http.ResponseWriter, req *http.Request) {
	deadline, connection := time.Now().Add(requestTimeout), http.NewResponseController(w)
	// These fail only on a connection that has closed, which the handler will notice.
	_, _ = connection.SetReadDeadline(deadline), connection.SetWriteDeadline(deadline)
	if err := checkBody(req); err != nil {
		endpoint.Refuse(w, req, err)
		return
	}
	ctx, cancel := context.WithDeadline(req.Context(), deadline)
	defer cancel()
	next.ServeHTTP(w, req.WithContext(ctx))
}
