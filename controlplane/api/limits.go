package api

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/api/endpoint"
)

const (
	maxRequests    = 400
	maxNesting     = 100
	maxStreams     = 2000
	requestTimeout = time.Minute
)

// withLimits refuses a request at once when too many are open or its body is too large.
// Watches, sessions and uploads are counted apart, and have no deadline.
func withLimits(next http.Handler, router *endpoint.Router) http.Handler {
	requests, streams := semaphore.NewWeighted(maxRequests), semaphore.NewWeighted(maxStreams)
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		info, _ := request.RequestInfoFrom(req.Context())
		lasting := info.Verb == "watch" || router.Streams(info) || strings.HasPrefix(info.Path, extensionPrefix)
		open, limit := requests, maxRequests
		if lasting {
			open, limit = streams, maxStreams
		}
		if !open.TryAcquire(1) {
			endpoint.Refuse(w, req, apierrors.NewTooManyRequests(fmt.Sprintf("%d requests like this one are open already; try again shortly", limit), 1))
			return
		}
		defer open.Release(1)
		if lasting {
			next.ServeHTTP(w, req)
		} else {
			serveBounded(next, w, req)
		}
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

// checkBody reads the body ahead of the handlers. The cost of a patch grows with its size
// times its depth, and the decoders allow a depth of 10,000.
func checkBody(req *http.Request) error {
	tooLarge := apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", endpoint.MaxBodyBytes))
	if req.ContentLength > endpoint.MaxBodyBytes {
		return tooLarge
	}
	body, err := io.ReadAll(io.LimitReader(req.Body, endpoint.MaxBodyBytes+1))
	mediaType := strings.ToLower(req.Header.Get("Content-Type"))
	switch {
	case err != nil:
		return apierrors.NewBadRequest("read the body: " + err.Error())
	case len(body) > endpoint.MaxBodyBytes:
		return tooLarge
	case (mediaType == "" || strings.Contains(mediaType, "json")) && nestsTooDeep(body):
		return apierrors.NewBadRequest(fmt.Sprintf("the body nests more than %d levels deep, which no object needs", maxNesting))
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

func nestsTooDeep(json []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(json) && depth <= maxNesting; i++ {
		switch c := json[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > maxNesting
}
