package dashboard

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestOnlyThePrintedAddressGetsIn(t *testing.T) {
	guarded := guard("secret", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, test := range []struct {
		address, origin string
		want            int
	}{
		{"http://127.0.0.1:80/?token=secret", "", 200},
		{"http://localhost:9/host?token=secret", "http://localhost:9", 200},
		{"http://[::1]:9/?token=secret", "", 200},
		{"http://127.0.0.1:80/", "", 401},
		{"http://127.0.0.1:80/?token=secre", "", 401},
		{"http://example.test:80/?token=secret", "", 403},
		{"http://127.0.0.1.example.test/?token=secret", "", 403},
		{"http://localhost:9/host?token=secret", "http://localhost:10", 403},
		{"http://localhost:9/host?token=secret", "null", 403},
	} {
		request, reply := httptest.NewRequest(http.MethodPost, test.address, nil), httptest.NewRecorder()
		request.Header.Set("Origin", test.origin)
		if guarded.ServeHTTP(reply, request); reply.Code != test.want {
			t.Errorf("%+v: got %d", test, reply.Code)
		}
	}
}
