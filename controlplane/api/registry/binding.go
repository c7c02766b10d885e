package registry

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"coracle/controlplane/api/endpoint"
)

func (r *Registry) podActions() []endpoint.Endpoint {
	pods := corev1.SchemeGroupVersion.WithResource("pods")
	return []endpoint.Endpoint{
		endpoint.ForAction(corev1.SchemeGroupVersion.WithResource("bindings"), "", true, r.postBinding),
		endpoint.ForAction(pods, "binding", true, r.postBinding),
		endpoint.ForAction(pods, "eviction", true, r.postEviction),
	}
}

func accepted() *metav1.Status {
	return &metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusCreated}
}

func (r *Registry) postBinding(ctx context.Context, name string, binding *corev1.Binding, options *metav1.CreateOptions) (runtime.Object, error) {
	if name != binding.Name {
		return nil, apierrors.NewBadRequest("name in URL does not match name in Binding object")
	}
	target := field.NewPath("target")
	errs := validation.ValidateAnnotations(binding.Annotations, field.NewPath("metadata", "annotations"))
	if kind := binding.Target.Kind; kind != "" && kind != "Node" {
		errs = append(errs, field.NotSupported(target.Child("kind"), kind, []string{"Node", "<empty>"}))
	}
	for _, problem := range validation.NameIsDNSSubdomain(binding.Target.Name, false) {
		errs = append(errs, field.Invalid(target.Child("name"), binding.Target.Name, problem))
	}
	if err := invalid(schema.GroupKind{Kind: "Binding"}, name, errs); err != nil {
		return nil, err
	}
	_, err := r.bind(ctx, binding, options.DryRun)
	return accepted(), err
}

// bind assigns a pod to a node, once.
func (r *Registry) bind(ctx context.Context, binding *corev1.Binding, dryRun []string) (*corev1.Pod, error) {
	var expect metav1.Preconditions
	if binding.UID != "" {
		expect.UID = &binding.UID
	}
	if binding.ResourceVersion != "" {
		expect.ResourceVersion = &binding.ResourceVersion
	}
	return change(ctx, r.resources["Pod"], binding.Name, &expect, dryRun, func(pod *corev1.Pod) error {
		if err := whyUnbindable(pod); err != nil {
			return apierrors.NewConflict(corev1.Resource("pods/binding"), pod.Name, err)
		}
		pod.Spec.NodeName, pod.Status.NominatedNodeName = binding.Target.Name, ""
		for key, value := range binding.Annotations {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
		}
		markPod(pod, corev1.PodCondition{Type: corev1.PodScheduled})
		return nil
	})
}

func whyUnbindable(pod *corev1.Pod) error {
	switch {
	case pod.DeletionTimestamp != nil:
		return fmt.Errorf("pod %s is being deleted, cannot be assigned to a host", pod.Name)
	case pod.Spec.NodeName != "":
		return fmt.Errorf("pod %s is already assigned to node %q", pod.Name, pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return fmt.Errorf("pod %s has non-empty .spec.schedulingGates", pod.Name)
	}
	return nil
}

// markPod makes a condition true as of now.
func markPod(pod *corev1.Pod, condition corev1.PodCondition) {
	condition.Status, condition.LastTransitionTime = corev1.ConditionTrue, metav1.Now()
	others := slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition.Type })
	pod.Status.Conditions = append(others, condition)
}
