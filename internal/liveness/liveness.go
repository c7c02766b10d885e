// Package liveness answers the one request that needs no credentials.
package liveness

import (
	"fmt"
	"net/http"
)

// Before answers /livez, which says only that the program runs, and passes the rest on.
func Before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != "/livez" {
			next.ServeHTTP(w, req)
			return
		}
		if req.ProtoMajor == 1 {
			w.Header().Set("Connection", "close") // a stranger keeps no place
		}
		fmt.Fprint(w, "ok")
	})
}
