package aggregation

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"
	"k8s.io/utils/ptr"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

type condition = apiregistrationv1.APIServiceCondition

// Run checks each APIService when it, its Service or its endpoints change, when a request to
// it fails, and for as long as its server does not answer. It returns when ctx ends.
func (s *Services) Run(ctx context.Context) {
	// A check's own write wakes it, and must not get round the backoff.
	tracker := s.View.Track([]string{view.KindOf[*apiService]()}, s.due.AddRateLimited)
	defer tracker.Close()
	context.AfterFunc(ctx, s.due.ShutDown)
	var checks sync.WaitGroup
	defer checks.Wait()
	for {
		key, closed := s.due.Get()
		if closed {
			return
		}
		checks.Go(func() {
			defer s.due.Done(key)
			if s.check(ctx, tracker, key) {
				s.due.Forget(key)
			} else {
				s.due.AddRateLimited(key)
			}
		})
	}
}

// check returns false if it must be tried again even though nothing changes.
func (s *Services) check(ctx context.Context, tracker *view.Tracker, key view.Key) (settled bool) {
	var service *apiService
	var verdict *condition
	tracker.Read(key, func(r *view.Reader) {
		if service = view.Get[*apiService](r, "", key.Name); service != nil {
			verdict = judge(r, service)
		}
	})
	var found *offer
	settled = true
	if service != nil && verdict == nil {
		found, verdict = s.probe(ctx, service)
		settled = found != nil
	}
	if old := view.Lookup[*offer](s.View, "", key.Name); old != nil {
		defer old.transport.CloseIdleConnections()
	}
	if found != nil {
		s.View.Put(found)
	} else {
		s.View.Remove(view.KeyFor[*offer]("", key.Name))
	}
	return service == nil || s.report(ctx, service, *verdict) == nil && settled
}

func failed(reason, format string, args ...any) *condition {
	return &condition{Type: apiregistrationv1.Available, Status: apiregistrationv1.ConditionFalse, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// judge returns the condition if the view settles it, and nil if the server must be asked.
func judge(r *view.Reader, service *apiService) *condition {
	ref := service.Spec.Service
	if ref == nil {
		return new(helper.NewLocalAvailableAPIServiceCondition())
	}
	target := view.Get[*corev1.Service](r, ref.Namespace, ref.Name)
	if target == nil {
		return failed("ServiceNotFound", "service/%s in %q is not present", ref.Name, ref.Namespace)
	}
	if target.Spec.Type == corev1.ServiceTypeExternalName {
		return nil
	}
	i := slices.IndexFunc(target.Spec.Ports, func(port corev1.ServicePort) bool { return port.Port == *ref.Port })
	if i < 0 {
		return failed("ServicePortError", "service/%s in %q is not listening on port %d", ref.Name, ref.Namespace, *ref.Port)
	}
	name := target.Spec.Ports[i].Name
	for _, slice := range view.Matching[*discoveryv1.EndpointSlice](r, ref.Namespace, labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: ref.Name})) {
		if slices.ContainsFunc(slice.Ports, func(port discoveryv1.EndpointPort) bool { return ptr.Deref(port.Name, "") == name }) &&
			slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }) {
			return nil
		}
	}
	return failed("MissingEndpoints", "endpointslices for service/%s in %q have no addresses with port name %q", ref.Name, ref.Namespace, name)
}

// probe asks the server for its resources, on new connections: the old ones may lead to a pod that has gone.
func (s *Services) probe(ctx context.Context, service *apiService) (*offer, *condition) {
	root := endpoint.Root(versionOf(service))
	var list metav1.APIResourceList
	transport, err := s.newTransport(service)
	if err == nil {
		err = call(ctx, transport, service, http.MethodGet, root, &list)
	}
	if err != nil {
		if transport != nil {
			transport.CloseIdleConnections()
		}
		return nil, failed("FailedDiscoveryCheck", "failing or missing response from https://%s:%d%s: %v", hostOf(service), *service.Spec.Service.Port, root, err)
	}
	var index struct{ Paths map[string]any }
	_ = call(ctx, transport, service, http.MethodGet, "/openapi/v3", &index) // a server need not have it
	found := &offer{
		ObjectMeta: metav1.ObjectMeta{Name: service.Name, UID: service.UID},
		transport:  transport, resources: list.APIResources, openAPI: index.Paths[root[1:]] != nil, checked: time.Now(),
	}
	return found, &condition{Type: apiregistrationv1.Available, Status: apiregistrationv1.ConditionTrue, Reason: "Passed", Message: "all checks passed"}
}

func (s *Services) report(ctx context.Context, service *apiService, verdict condition) error {
	old := helper.GetAPIServiceConditionByType(service, apiregistrationv1.Available)
	if old != nil && old.Status == verdict.Status && old.Reason == verdict.Reason && old.Message == verdict.Message {
		return nil
	}
	updated := service.DeepCopy()
	verdict.LastTransitionTime = metav1.Now()
	helper.SetAPIServiceCondition(updated, verdict)
	_, err := s.Writer.Write(ctx, "kube-aggregator", plan.Write{Verb: plan.UpdateStatus, Object: updated})
	return err
}
