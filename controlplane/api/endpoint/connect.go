package endpoint

import (
	"net/http"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/api/scheme"
)

// stream puts an exec, attach, port-forward or proxy request to admission first, as a CONNECT.
func (r *route) stream(w http.ResponseWriter, req *http.Request, info *request.RequestInfo) {
	if r.admit.Handles(admission.Connect) {
		if err := admitConnection(r.admit, r.Endpoint, req, info); err != nil {
			Refuse(w, req, err)
			return
		}
	}
	r.Stream.ServeHTTP(w, req)
}

func admitConnection(admit admission.Interface, e Endpoint, req *http.Request, info *request.RequestInfo) error {
	options := connectOptions(e.Kind.Kind, req, info)
	if options == nil {
		return nil
	}
	options.GetObjectKind().SetGroupVersionKind(e.Kind)
	sender, _ := request.UserFrom(req.Context())
	asked := admission.NewAttributesRecord(options, nil, e.Kind, info.Namespace, info.Name, e.Resource, e.Subresource, admission.Connect, nil, false, sender)
	if err := admit.(admission.MutationInterface).Admit(req.Context(), asked, scheme.ForAdmission); err != nil {
		return err
	}
	return admit.(admission.ValidationInterface).Validate(req.Context(), asked, scheme.ForAdmission)
}

// connectOptions returns nil for a stream that is only a read, such as a log.
func connectOptions(kind string, req *http.Request, info *request.RequestInfo) runtime.Object {
	query := req.URL.Query()
	set := func(name string) (is bool) {
		values := query[name]
		_ = runtime.Convert_Slice_string_To_bool(&values, &is, nil) // it has no error
		return is
	}
	path := "/" + strings.Join(info.Parts[min(3, len(info.Parts)):], "/")
	switch kind {
	case "PodExecOptions":
		return &corev1.PodExecOptions{
			Stdin: set("stdin"), Stdout: set("stdout"), Stderr: set("stderr"), TTY: set("tty"), Container: query.Get("container"), Command: query["command"],
		}
	case "PodAttachOptions":
		return &corev1.PodAttachOptions{Stdin: set("stdin"), Stdout: set("stdout"), Stderr: set("stderr"), TTY: set("tty"), Container: query.Get("container")}
	case "PodPortForwardOptions":
		options := &corev1.PodPortForwardOptions{}
		for digits := range strings.SplitSeq(strings.Join(query["ports"], ","), ",") {
			if port, err := strconv.ParseUint(digits, 10, 16); err == nil {
				options.Ports = append(options.Ports, int32(port))
			}
		}
		return options
	case "PodProxyOptions":
		return &corev1.PodProxyOptions{Path: path}
	case "ServiceProxyOptions":
		return &corev1.ServiceProxyOptions{Path: path}
	case "NodeProxyOptions":
		return &corev1.NodeProxyOptions{Path: path}
	}
	return nil
}
