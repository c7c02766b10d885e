package document

import (
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/api/endpoint"
)

type operation struct {
	method, action string
	// collection says that it is addressed to no one object.
	collection bool
	// query lists the parameters, each as name:type.
	query string
}

const (
	writeQuery  = "dryRun:string fieldManager:string fieldValidation:string"
	deleteQuery = "dryRun:string gracePeriodSeconds:integer propagationPolicy:string"
	selectQuery = "labelSelector:string fieldSelector:string limit:integer continue:string resourceVersion:string resourceVersionMatch:string"
	watchQuery  = "watch:boolean allowWatchBookmarks:boolean sendInitialEvents:boolean timeoutSeconds:integer"
)

// operations is keyed by verb. A watch is a list with a parameter.
var operations = map[string]operation{
	"get":              {"get", "get", false, ""},
	"list":             {"get", "list", true, selectQuery + " " + watchQuery},
	"create":           {"post", "post", true, writeQuery},
	"update":           {"put", "put", false, writeQuery},
	"patch":            {"patch", "patch", false, writeQuery + " force:boolean"},
	"delete":           {"delete", "delete", false, deleteQuery},
	"deletecollection": {"delete", "deletecollection", true, deleteQuery + " " + selectQuery},
}

func (b *builder) addPaths(e endpoint.Endpoint) {
	root, scope := endpoint.Root(e.Resource.GroupVersion()), ""
	if e.Namespaced {
		scope = "namespaces/{namespace}"
	}
	for _, verb := range e.Verbs {
		op, described := operations[verb]
		if !described {
			continue
		}
		at := path.Join(root, scope, e.Resource.Resource)
		if !op.collection || e.Subresource != "" {
			at = path.Join(at, "{name}", e.Subresource)
		}
		b.addOperation(at, op, e)
		if verb == "list" && e.Namespaced {
			b.addOperation(path.Join(root, e.Resource.Resource), op, e)
		}
	}
}

func (b *builder) addOperation(at string, op operation, e endpoint.Endpoint) {
	if b.paths[at] == nil {
		b.paths[at] = object{}
	}
	described := object{"x-kubernetes-action": op.action, kindExtension: describeKind(e.Kind)}
	response := object{"description": "OK"}
	parameters := b.pathParameters(at)
	if e.Stream == nil {
		for parameter := range strings.FieldsSeq(op.query) {
			name, kind, _ := strings.Cut(parameter, ":")
			parameters = append(parameters, b.parameter(name, "query", kind))
		}
		body, mediaTypes, answer := b.bodies(op, e)
		switch {
		case body == nil:
		case b.v3:
			described["requestBody"] = object{"required": true, "content": content(body, mediaTypes...)}
		default:
			described["consumes"] = mediaTypes
			parameters = append(parameters, object{"name": "body", "in": "body", "required": true, "schema": body})
		}
		if b.v3 {
			response["content"] = content(answer, "application/json")
		} else {
			response["schema"] = answer
		}
	}
	described["parameters"], described["responses"] = parameters, object{"200": response}
	b.paths[at][op.method] = described
}

func (b *builder) bodies(op operation, e endpoint.Endpoint) (request object, mediaTypes []string, response object) {
	own := b.kind(e.Kind)
	switch op.action {
	case "list":
		return nil, nil, b.kind(e.Kind.GroupVersion().WithKind(e.Kind.Kind + "List"))
	case "post", "put":
		return own, []string{"application/json", "application/yaml"}, own
	case "patch":
		return b.model(&metav1.Patch{}), slices.Clone(endpoint.PatchTypes), own
	case "delete", "deletecollection":
		return nil, nil, b.model(&metav1.Status{})
	}
	return nil, nil, own
}

func content(schema object, mediaTypes ...string) object {
	byType := object{}
	for _, mediaType := range mediaTypes {
		byType[mediaType] = object{"schema": schema}
	}
	return byType
}

func (b *builder) pathParameters(at string) []object {
	parameters := []object{}
	for _, name := range []string{"namespace", "name"} {
		if strings.Contains(at, "{"+name+"}") {
			parameters = append(parameters, b.parameter(name, "path", "string"))
		}
	}
	return parameters
}

func (b *builder) parameter(name, in, kind string) object {
	parameter := object{"name": name, "in": in, "required": in == "path"}
	if b.v3 {
		parameter["schema"] = object{"type": kind}
	} else {
		parameter["type"] = kind
	}
	return parameter
}
