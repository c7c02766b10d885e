// Package unserved answers for the kinds of Kubernetes 1.34 that Coracle has no use for. Their lists
// are empty, so that programs which watch them start, and a write is refused with the reason.
package unserved

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/api/endpoint"
)

const (
	noDrivers = "there are no CSI volumes; use nfs, hostPath or a claim of the default storage class"
	noDevices = "there is no dynamic resource allocation; reach a device through a hostPath volume"
	oneRange  = "Services get their addresses from one range, which is a setting of the server"
)

type kind struct {
	group, name, resource, short string
	namespaced                   bool
	why                          string
}

var kinds = []kind{
	{"storage.k8s.io", "CSINode", "csinodes", "", false, noDrivers},
	{"storage.k8s.io", "CSIStorageCapacity", "csistoragecapacities", "", true, noDrivers},
	{"storage.k8s.io", "VolumeAttachment", "volumeattachments", "", false, noDrivers},
	{"storage.k8s.io", "VolumeAttributesClass", "volumeattributesclasses", "vac", false, noDrivers},
	{"resource.k8s.io", "DeviceClass", "deviceclasses", "", false, noDevices},
	{"resource.k8s.io", "ResourceClaim", "resourceclaims", "", true, noDevices},
	{"resource.k8s.io", "ResourceClaimTemplate", "resourceclaimtemplates", "", true, noDevices},
	{"resource.k8s.io", "ResourceSlice", "resourceslices", "", false, noDevices},
	{"networking.k8s.io", "IPAddress", "ipaddresses", "ip", false, oneRange},
	{"networking.k8s.io", "ServiceCIDR", "servicecidrs", "", false, oneRange},
}

// Endpoints returns one for each kind.
func Endpoints() (endpoints []endpoint.Endpoint) {
	for _, k := range kinds {
		version := schema.GroupVersion{Group: k.group, Version: "v1"}
		endpoints = append(endpoints, endpoint.Endpoint{
			Resource: version.WithResource(k.resource), Kind: version.WithKind(k.name), Namespaced: k.namespaced,
			ShortNames: strings.Fields(k.short), Verbs: []string{"create", "delete", "get", "list", "patch", "watch"}, Stream: k,
		})
	}
	return endpoints
}

func (k kind) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch info, _ := request.RequestInfoFrom(req.Context()); info.Verb {
	case "list":
		_ = json.NewEncoder(w).Encode(k.list(req)) // the client may have gone
	case "watch":
		k.watch(w, req)
	case "get", "delete":
		endpoint.Refuse(w, req, apierrors.NewNotFound(schema.GroupResource{Group: k.group, Resource: k.resource}, info.Name))
	default:
		endpoint.Refuse(w, req, apierrors.NewInvalid(schema.GroupKind{Group: k.group, Kind: k.name}, info.Name,
			field.ErrorList{field.Forbidden(field.NewPath("kind"), "not supported by Coracle: "+k.why)}))
	}
}

func (k kind) list(req *http.Request) any {
	meta := metav1.ListMeta{ResourceVersion: "1"}
	if strings.Contains(req.Header.Get("Accept"), "as=Table") {
		return metav1.Table{
			TypeMeta: metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: "Table"}, ListMeta: meta,
			ColumnDefinitions: []metav1.TableColumnDefinition{{Name: "Name", Type: "string", Format: "name"}},
		}
	}
	return metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: k.group + "/v1", Kind: k.name + "List"}, ListMeta: meta, Items: []runtime.RawExtension{}}
}

// watch sends no object, and lasts as long as the client wants.
func (k kind) watch(w http.ResponseWriter, req *http.Request) {
	if req.URL.Query().Get("sendInitialEvents") == "true" {
		fmt.Fprintf(w, `{"type":"BOOKMARK","object":{"apiVersion":"%s/v1","kind":%q,`+
			`"metadata":{"resourceVersion":"1","annotations":{"k8s.io/initial-events-end":"true"}}}}`+"\n", k.group, k.name)
	}
	_ = http.NewResponseController(w).Flush() // a client that has gone ends the context
	var timeout <-chan time.Time
	if seconds, err := strconv.ParseInt(req.URL.Query().Get("timeoutSeconds"), 10, 32); err == nil && seconds > 0 {
		timeout = time.After(time.Duration(seconds) * time.Second)
	}
	select {
	case <-req.Context().Done():
	case <-timeout:
	}
}
