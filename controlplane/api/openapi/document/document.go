// Package document builds the OpenAPI documents of a set of endpoints. It runs
// under `go generate`, and is no part of the server.
package document

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"
	"k8s.io/kube-openapi/pkg/common"

	"coracle/controlplane/api/endpoint"
)

type object = map[string]any

var info = object{"title": "Coracle", "version": "v1.34"}

// WriteAll replaces dir with the compressed documents: v2.json, v2.pb, v3.json, one
// under v3/ for each group and version, and schemas.json for server-side apply.
func WriteAll(dir string, endpoints []endpoint.Endpoint, definitions common.GetOpenAPIDefinitions) error {
	files := map[string][]byte{}
	var errs []error
	add := func(name string, content any) []byte {
		encoded, err := json.Marshal(content)
		files[name], errs = encoded, append(errs, err)
		return encoded
	}

	v2 := newBuilder(definitions, false, endpoints)
	parsed, err := openapiv2.ParseDocument(add("v2.json", object{"swagger": "2.0", "info": info, "paths": v2.paths, "definitions": v2.schemas}))
	if err != nil {
		return err
	}
	if files["v2.pb"], err = proto.Marshal(parsed); err != nil {
		return err
	}

	byVersion, index := map[string][]endpoint.Endpoint{}, object{}
	for _, e := range endpoints {
		root := endpoint.Root(e.Resource.GroupVersion())
		byVersion[root] = append(byVersion[root], e)
	}
	for root, own := range byVersion {
		v3 := newBuilder(definitions, true, own)
		encoded := add("v3"+root+".json", object{"openapi": "3.0.0", "info": info, "paths": v3.paths, "components": object{"schemas": v3.schemas}})
		index[strings.TrimPrefix(root, "/")] = object{"serverRelativeURL": fmt.Sprintf("/openapi/v3%s?hash=%X", root, sha256.Sum256(encoded))}
	}
	add("v3.json", object{"paths": index})
	add("schemas.json", newBuilder(definitions, true, endpoints).withoutProse())

	if err := errors.Join(errors.Join(errs...), v2.err, os.RemoveAll(dir)); err != nil {
		return err
	}
	for name, content := range files {
		if err := writeCompressed(filepath.Join(dir, name+".gz"), content); err != nil {
			return err
		}
	}
	return nil
}

func writeCompressed(path string, content []byte) error {
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	_, err := packer.Write(content)
	return errors.Join(err, packer.Close(), os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, packed.Bytes(), 0o644))
}
