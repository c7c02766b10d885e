package custom

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/api/scheme"
	"coracle/controlplane/controllers/scalable"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Write takes a controller's update or deletion of an object through the handlers that
// clients meet. It asks for the version that the object is stored in, served or not, so it
// needs no conversion webhook, which has often been uninstalled by then.
func (r *Resources) Write(ctx context.Context, manager string, write plan.Write) error {
	object := write.Object.(*view.Custom)
	e, resource := r.current(object.Definition), schema.ParseGroupResource(object.Definition)
	if e == nil && write.Verb == plan.Delete {
		// It has outlived its definition, so no client can see it, or lift its finalizers.
		_, err := r.Store.Client().Delete(ctx, path.Join(scheme.StorageRoot, scheme.CustomPrefix, object.Definition, object.Namespace, object.Name))
		return err
	}
	if e == nil {
		return apierrors.NewNotFound(resource, object.Name)
	}
	info := &request.RequestInfo{
		IsResourceRequest: true, Verb: "patch", APIGroup: resource.Group, APIVersion: object.GroupVersionKind().Version,
		Resource: resource.Resource, Namespace: object.Namespace, Name: object.Name, Parts: []string{resource.Resource, object.Name},
	}
	metadata := map[string]any{"resourceVersion": object.ResourceVersion}
	var body any
	switch scaled := scalable.ScaledVersion(e.crd, object); {
	case write.Verb == plan.Delete:
		options := write.Options.DeepCopy()
		if options.Preconditions == nil {
			options.Preconditions = &metav1.Preconditions{}
		}
		options.Preconditions.UID = &object.UID
		info.Verb, body = "delete", options
	case write.Verb == plan.Update && object.Resize == nil:
		metadata["ownerReferences"], metadata["finalizers"] = object.OwnerReferences, object.Finalizers
		body = map[string]any{"metadata": metadata}
	case write.Verb == plan.Update && scaled != nil:
		info.APIVersion, info.Subresource, info.Parts = scaled.Name, "scale", append(info.Parts, "scale")
		body = map[string]any{"metadata": metadata, "spec": map[string]any{"replicas": object.Resize}}
	default:
		return apierrors.NewMethodNotSupported(resource, string(write.Verb))
	}
	return e.call(ctx, info, manager, body)
}

// call serves a patch or a deletion in the process, and returns its refusal.
func (e *edition) call(ctx context.Context, info *request.RequestInfo, manager string, body any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	method, mediaType := http.MethodPatch, string(types.MergePatchType)
	if info.Verb == "delete" {
		method, mediaType = http.MethodDelete, runtime.ContentTypeJSON
	}
	ctx = request.WithRequestInfo(audit.WithAuditContext(ctx), info)
	req, err := http.NewRequestWithContext(ctx, method, "/?"+url.Values{"fieldManager": {manager}}.Encode(), bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", mediaType)
	answer := httptest.NewRecorder()
	if e.serve(answer, req, info.APIVersion); answer.Code < http.StatusBadRequest {
		return nil
	}
	refusal := &apierrors.StatusError{}
	if err := json.Unmarshal(answer.Body.Bytes(), &refusal.ErrStatus); err != nil {
		return err
	}
	return refusal
}
