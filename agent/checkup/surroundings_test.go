package checkup

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestAgainstServer(t *testing.T) {
	for _, c := range []struct {
		serverAhead time.Duration
		narrow      bool
		want        string
	}{
		{0, false, ""},
		{24 * time.Hour, false, "behind the server's"},
		{-time.Hour, false, "ahead of the server's"},
		{0, true, "full-sized ones do not"},
	} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if c.narrow && r.Header.Get("Padding") != "" {
				panic(http.ErrAbortHandler)
			}
			w.Header().Set("Date", time.Now().Add(c.serverAhead).UTC().Format(http.TimeFormat))
			w.WriteHeader(http.StatusUnauthorized)
		}))
		var report strings.Builder
		found := againstServer(t.Context(), server.Listener.Addr().String())
		server.Close()
		found.Print(&report)
		if (found.Failures() == 1) != (c.want != "") || !strings.Contains(report.String(), c.want) || found.Err() != nil {
			t.Errorf("want %q, and nothing fatal, in:\n%s", c.want, &report)
		}
	}
}

func TestOlderThan(t *testing.T) {
	for version, want := range map[string]bool{"5.4.0-91-generic": true, "4.19": true, "5.10.0": false, "6.1.0-18-amd64": false, "": false} {
		if olderThan(version, 5, 10) != want {
			t.Errorf("%q: want %v", version, want)
		}
	}
}
