// Package openapi serves the API's OpenAPI documents. They are generated before the
// build and kept compressed in the binary, so they cost no memory until asked for.
package openapi

import (
	"bytes"
	"compress/gzip"
	"embed"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

//go:generate ./generate.sh

//go:embed data
var documents embed.FS

// The media type of version 2 as protobuf. Clients ask for it with "@v1.0", which cannot be sent back.
const protobufType = "application/com.github.proto-openapi.spec.v2"

// Install adds /openapi/v2 and /openapi/v3.
func Install(mux *http.ServeMux) {
	mux.HandleFunc("GET /openapi/v2", func(w http.ResponseWriter, req *http.Request) {
		if strings.Contains(req.Header.Get("Accept"), protobufType) {
			serve(w, req, "v2.pb", protobufType+".v1.0+protobuf")
		} else {
			serve(w, req, "v2.json", "application/json")
		}
	})
	mux.HandleFunc("GET /openapi/v3", func(w http.ResponseWriter, req *http.Request) {
		serve(w, req, "v3.json", "application/json")
	})
	mux.HandleFunc("GET /openapi/v3/{version...}", func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Query().Has("hash") {
			w.Header().Set("Cache-Control", "public, immutable")
			w.Header().Set("Expires", time.Now().AddDate(1, 0, 0).UTC().Format(http.TimeFormat))
		}
		serve(w, req, "v3/"+req.PathValue("version")+".json", "application/json")
	})
}

func serve(w http.ResponseWriter, req *http.Request, name, mediaType string) {
	packed, err := documents.ReadFile("data/" + name + ".gz")
	if err != nil {
		http.NotFound(w, req)
		return
	}
	// A gzip file ends with the checksum and the size of its content.
	tag := fmt.Sprintf(`W/"%x"`, packed[len(packed)-8:])
	w.Header().Set("ETag", tag)
	w.Header().Set("Vary", "Accept, Accept-Encoding")
	w.Header().Set("Content-Type", mediaType)
	switch {
	case req.Header.Get("If-None-Match") == tag:
		w.WriteHeader(http.StatusNotModified)
	case strings.Contains(req.Header.Get("Accept-Encoding"), "gzip"):
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(packed)
	default:
		if unpacked, err := gzip.NewReader(bytes.NewReader(packed)); err == nil {
			_, _ = io.Copy(w, unpacked)
		}
	}
}
