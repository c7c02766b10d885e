package openapi

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// An Addition describes a group and version that is not built in. It has either V2 and V3, or Remote.
type Addition struct {
	// Hash changes when V3's document does.
	Hash string
	V2   func() []*spec.Swagger
	V3   func() (*spec3.OpenAPI, error)
	// Remote serves version 3 from another server, in place of any built-in document.
	Remote http.Handler
}

// additions is keyed by a path like "apis/example.com/v1".
type additions map[string]Addition

func (a additions) index() ([]byte, error) {
	var index struct {
		Paths map[string]map[string]string `json:"paths"`
	}
	if err := readJSON(v3Index, &index); err != nil {
		return nil, err
	}
	for path, added := range a {
		if added.Remote != nil {
			index.Paths[path] = map[string]string{"serverRelativeURL": "/openapi/v3/" + path}
		} else if index.Paths[path] == nil {
			index.Paths[path] = map[string]string{"serverRelativeURL": "/openapi/v3/" + path + "?hash=" + added.Hash}
		}
	}
	return json.Marshal(index)
}

func (a Addition) v3() ([]byte, error) {
	document, err := a.V3()
	if err != nil {
		return nil, err
	}
	return json.Marshal(document)
}

// A swagger is a document of version 2, parsed only as deep as merging needs.
type swagger struct {
	Swagger     string                     `json:"swagger"`
	Info        json.RawMessage            `json:"info"`
	Paths       map[string]json.RawMessage `json:"paths"`
	Definitions map[string]json.RawMessage `json:"definitions"`
	Parameters  map[string]json.RawMessage `json:"parameters,omitempty"`
}

// take adds what is new in part, and leaves only that in it.
func (s *swagger) take(part *swagger) {
	part.Info = s.Info
	for _, section := range [][2]map[string]json.RawMessage{{s.Paths, part.Paths}, {s.Definitions, part.Definitions}, {s.Parameters, part.Parameters}} {
		whole, added := section[0], section[1]
		maps.DeleteFunc(added, func(name string, _ json.RawMessage) bool { return whole[name] != nil })
		maps.Copy(whole, added)
	}
}

// v2 returns the whole document, and the parts that were added to the built-in one.
func (a additions) v2() (whole *swagger, parts []*swagger, err error) {
	whole = &swagger{Parameters: map[string]json.RawMessage{}}
	if err := readJSON(v2JSON, whole); err != nil {
		return nil, nil, err
	}
	for _, path := range slices.SortedFunc(maps.Keys(a), strings.Compare) {
		if a[path].V2 == nil {
			continue
		}
		for _, document := range a[path].V2() {
			part := &swagger{}
			if encoded, err := json.Marshal(document); err == nil && json.Unmarshal(encoded, part) == nil {
				whole.take(part)
				parts = append(parts, part)
			}
		}
	}
	return whole, parts, nil
}

func (a additions) v2JSON() ([]byte, error) {
	whole, _, err := a.v2()
	if err != nil {
		return nil, err
	}
	return json.Marshal(whole)
}

// v2Protobuf appends each part to the built-in message, which merges them. A part
// that version 2 cannot express is left out, and harms no other.
func (a additions) v2Protobuf() ([]byte, error) {
	_, parts, err := a.v2()
	message, readErr := read(v2Protobuf)
	for _, part := range parts {
		encoded, _ := json.Marshal(part) // it was JSON before
		if parsed, err := openapiv2.ParseDocument(encoded); err == nil {
			if longer, err := (proto.MarshalOptions{}).MarshalAppend(message, parsed); err == nil {
				message = longer
			}
		}
	}
	return message, errors.Join(err, readErr)
}

func read(name string) ([]byte, error) {
	packed, err := builtIn(name)
	if err != nil {
		return nil, err
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unpacked)
}

func readJSON(name string, into any) error {
	content, err := read(name)
	if err != nil {
		return err
	}
	return json.Unmarshal(content, into)
}
