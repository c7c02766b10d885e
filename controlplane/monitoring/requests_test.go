package monitoring

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/endpoints/request"
)

func TestRequestsAreCountedOnlyOnceScrapedAndWithinBounds(t *testing.T) {
	handler := CountRequests(http.NotFoundHandler())
	list := func(resource string) {
		info := &request.RequestInfo{IsResourceRequest: true, Verb: "list", APIVersion: "v1", Resource: resource}
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(request.WithRequestInfo(t.Context(), info), http.MethodGet, "/", nil))
	}
	scrape := func() string {
		page := httptest.NewRecorder()
		if new(Metrics).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil)); page.Code != http.StatusOK {
			t.Fatalf("the scrape failed: %s", page.Body)
		}
		return page.Body.String()
	}
	counting.Store(false)
	list("early")
	if strings.Contains(scrape(), "early") {
		t.Error("a request was counted before anyone scraped")
	}
	list("\xff")
	list(strings.Repeat("long", maxSubjectBytes))
	for i := range 2 * maxSubjects {
		list(fmt.Sprint("made-up-", i))
	}
	page := scrape()
	if got := strings.Count(page, "\napiserver_request_total{"); got != maxSubjects+1 || strings.Contains(page, "longlong") {
		t.Errorf("got %d series, want %d short ones", got, maxSubjects+1)
	}
}
