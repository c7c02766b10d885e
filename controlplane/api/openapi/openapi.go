// Package openapi serves the API's OpenAPI documents. Those of the built-in kinds are generated
// before the build and kept compressed in the binary, so they cost no memory until asked for.
package openapi

import (
	"bytes"
	"compress/gzip"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate ./generate.sh

//go:embed data
var documents embed.FS

// The media type of version 2 as protobuf. Clients ask for it with "@v1.0", which cannot be sent back.
const protobufType = "application/com.github.proto-openapi.spec.v2"

const v2JSON, v2Protobuf, v3Index = "v2.json", "v2.pb", "v3.json"

// A library holds the documents that differ from the built-in ones, by name. Each is made when first asked for.
type library map[string]func() (packed []byte, err error)

// Install adds /openapi/v2 and /openapi/v3.
func Install(mux *http.ServeMux, added map[schema.GroupVersion]Addition) {
	made, byPath := library{}, additions{}
	for version, addition := range added {
		path := "apis/" + version.String()
		byPath[path] = addition
		if addition.Remote != nil {
			mux.Handle("GET /openapi/v3/"+path, addition.Remote)
		} else if _, err := builtIn("v3/" + path + ".json"); err != nil {
			made.add("v3/"+path+".json", addition.v3)
		}
	}
	if len(added) > 0 {
		made.add(v2JSON, byPath.v2JSON)
		made.add(v2Protobuf, byPath.v2Protobuf)
		made.add(v3Index, byPath.index)
	}
	mux.HandleFunc("GET /openapi/v2", func(w http.ResponseWriter, req *http.Request) {
		if strings.Contains(req.Header.Get("Accept"), protobufType) {
			made.serve(w, req, v2Protobuf, protobufType+".v1.0+protobuf")
		} else {
			made.serve(w, req, v2JSON, "application/json")
		}
	})
	mux.HandleFunc("GET /openapi/v3", func(w http.ResponseWriter, req *http.Request) {
		made.serve(w, req, v3Index, "application/json")
	})
	mux.HandleFunc("GET /openapi/v3/{version...}", func(w http.ResponseWriter, req *http.Request) {
		made.serve(w, req, "v3/"+req.PathValue("version")+".json", "application/json")
	})
}

func builtIn(name string) (packed []byte, err error) {
	return documents.ReadFile("data/" + name + ".gz")
}

func (l library) add(name string, build func() ([]byte, error)) {
	l[name] = sync.OnceValues(func() ([]byte, error) {
		content, err := build()
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, packErr := packer.Write(content)
		err = errors.Join(err, packErr, packer.Close())
		return packed.Bytes(), err
	})
}

func (l library) serve(w http.ResponseWriter, req *http.Request, name, mediaType string) {
	load := l[name]
	if load == nil {
		load = func() ([]byte, error) { return builtIn(name) }
	}
	packed, err := load()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		http.NotFound(w, req)
		return
	case err != nil:
		http.Error(w, fmt.Sprintf("make %s: %v", name, err), http.StatusInternalServerError)
		return
	case req.URL.Query().Has("hash"):
		w.Header().Set("Cache-Control", "public, immutable")
		w.Header().Set("Expires", time.Now().AddDate(1, 0, 0).UTC().Format(http.TimeFormat))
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
