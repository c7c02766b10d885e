package servers

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"coracle/internal/retry"
	"coracle/internal/version"
)

func TestAServerOfAnotherProtocolIsRefused(t *testing.T) {
	other := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(version.ProtocolHeader, "v99.0.0 98-99")
	}))
	defer other.Close()
	err := call(t.Context(), other.Client(), http.MethodGet, other.Listener.Addr().String(), pingPath, "", nil, func(io.Reader) error { return nil })
	if _, mismatched := errors.AsType[mismatch](err); !mismatched || !retry.Refused(err) || !strings.HasSuffix(err.Error(), "upgrade this server") {
		t.Error(err)
	}
}
