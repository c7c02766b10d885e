// Package podsecurity holds pods to the Pod Security Standard that their namespace's labels name.
package podsecurity

import (
	"context"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"
	library "k8s.io/pod-security-admission/admission"
	"k8s.io/pod-security-admission/admission/api/load"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/metrics"
	"k8s.io/pod-security-admission/policy"

	"coracle/controlplane/view"
)

// Checker builds its checks when it first meets a labelled namespace.
type Checker struct {
	view   *view.View
	checks func() (*library.Admission, error)
}

// New returns a checker for the view's namespaces.
func New(cluster *view.View) Checker {
	return Checker{cluster, sync.OnceValues(func() (*library.Admission, error) {
		configuration, err := load.LoadFromData(nil)
		if err != nil {
			return nil, err
		}
		// The library also knows later standards than the API's release does.
		evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), new(api.MajorMinorVersion(1, 34)))
		if err != nil {
			return nil, err
		}
		checks := &library.Admission{
			Configuration: configuration, Evaluator: evaluator, Metrics: uncounted{}, NamespaceGetter: source{cluster}, PodLister: source{cluster},
		}
		return checks, checks.CompleteConfiguration()
	})}
}

// Validate refuses a pod that breaks the enforced standard, or a namespace with malformed
// labels. It warns of workloads whose pods would, and of the pods that a stricter label meets.
func (c Checker) Validate(ctx context.Context, a admission.Attributes) error {
	if !c.concerns(a) {
		return nil
	}
	checks, err := c.checks()
	if err != nil {
		return apierrors.NewInternalError(err)
	}
	response := checks.Validate(ctx, &api.AttributesRecord{
		Name: a.GetName(), Namespace: a.GetNamespace(), Kind: a.GetKind(), Resource: a.GetResource(), Subresource: a.GetSubresource(),
		Operation: admissionv1.Operation(a.GetOperation()), Object: a.GetObject(), OldObject: a.GetOldObject(),
	})
	for _, text := range response.Warnings {
		warning.AddWarning(ctx, "", text)
	}
	if !response.Allowed {
		return &apierrors.StatusError{ErrStatus: *response.Result}
	}
	return nil
}

func (c Checker) concerns(a admission.Attributes) bool {
	namespace, _ := a.GetObject().(*corev1.Namespace)
	if (library.DefaultPodSpecExtractor{}).HasPodSpec(a.GetResource().GroupResource()) {
		namespace = view.Lookup[*corev1.Namespace](c.view, "", a.GetNamespace())
	}
	if namespace == nil {
		return false
	}
	for key := range namespace.Labels {
		if strings.HasPrefix(key, "pod-security.kubernetes.io/") {
			return true
		}
	}
	return false
}

type source struct{ view *view.View }

func (s source) GetNamespace(_ context.Context, name string) (*corev1.Namespace, error) {
	if namespace := view.Lookup[*corev1.Namespace](s.view, "", name); namespace != nil {
		return namespace, nil
	}
	return nil, apierrors.NewNotFound(corev1.Resource("namespaces"), name)
}

func (s source) ListPods(_ context.Context, namespace string) (pods []*corev1.Pod, _ error) {
	s.view.Read(func(r *view.Reader) { pods = view.InNamespace[*corev1.Pod](r, namespace) })
	return pods, nil
}

type uncounted struct{}

func (uncounted) RecordEvaluation(metrics.Decision, api.LevelVersion, metrics.Mode, api.Attributes) {}
func (uncounted) RecordExemption(api.Attributes)                                                    {}
func (uncounted) RecordError(bool, api.Attributes)                                                  {}
