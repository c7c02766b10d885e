package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/util/dryrun"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"coracle/controlplane/view"
	"coracle/internal/podcondition"
)

// raceBackoff paces the tries of an eviction that loses to a controller's write.
var raceBackoff = wait.Backoff{Steps: 12, Duration: time.Millisecond, Factor: 1.5, Jitter: 1}

func (r *Registry) postEviction(ctx context.Context, name string, eviction *policyv1.Eviction, options *metav1.CreateOptions) (runtime.Object, error) {
	if name != eviction.Name {
		return nil, apierrors.NewBadRequest("name in URL does not match name in Eviction object")
	}
	deletion := ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{})
	deletion.DryRun = slices.Compact(slices.Concat(deletion.DryRun, options.DryRun))
	if err := invalid(schema.GroupKind{Group: metav1.GroupName, Kind: "DeleteOptions"}, "", metavalidation.ValidateDeleteOptions(&deletion)); err != nil {
		return nil, err
	}
	r.evicting.Lock()
	defer r.evicting.Unlock()
	return accepted(), retry.RetryOnConflict(raceBackoff, func() error { return r.evict(ctx, name, deletion) })
}

// evict charges the pod to its budget before deleting it. The charge is a conditional
// write of the budget's status, so no two evictions spend the same allowance.
func (r *Registry) evict(ctx context.Context, name string, deletion metav1.DeleteOptions) error {
	if err := r.CatchUp(ctx); err != nil {
		return err
	}
	var pod *corev1.Pod
	var budgets []*policyv1.PodDisruptionBudget
	r.View.Read(func(reader *view.Reader) {
		namespace := request.NamespaceValue(ctx)
		pod, budgets = view.Get[*corev1.Pod](reader, namespace, name), view.InNamespace[*policyv1.PodDisruptionBudget](reader, namespace)
	})
	if pod == nil {
		return apierrors.NewNotFound(corev1.Resource("pods"), name)
	}
	if err := preconditionsOf(deletion.Preconditions).Check(name, pod); err != nil {
		return apierrors.NewConflict(corev1.Resource("pods"), name, err)
	}
	budget, err := budgetToCharge(pod, budgets)
	if err != nil {
		return err
	}
	expect := &metav1.Preconditions{UID: &pod.UID}
	if budget == nil {
		// The pod goes free only for as long as it stays as it was seen.
		expect.ResourceVersion = &pod.ResourceVersion
	} else if err := r.charge(ctx, budget, pod, deletion.DryRun); err != nil {
		return err
	}
	pods := r.resources["Pod"]
	if !dryrun.IsDryRun(deletion.DryRun) && pod.DeletionTimestamp == nil {
		if _, err := change(ctx, pods, name, expect, nil, markEvicted); err != nil {
			return err
		}
	}
	deletion.Preconditions = &metav1.Preconditions{UID: &pod.UID}
	_, _, err = pods.Delete(ctx, name, rest.ValidateAllObjectFunc, &deletion)
	return err
}

func markEvicted(pod *corev1.Pod) error {
	markPod(pod, corev1.PodCondition{Type: corev1.DisruptionTarget, Reason: "EvictionByEvictionAPI", Message: "Eviction API: evicting"})
	return nil
}

func (r *Registry) charge(ctx context.Context, budget *policyv1.PodDisruptionBudget, pod *corev1.Pod, dryRun []string) error {
	expect := &metav1.Preconditions{ResourceVersion: &budget.ResourceVersion}
	_, err := change(ctx, r.resources["PodDisruptionBudget"], budget.Name, expect, dryRun, func(budget *policyv1.PodDisruptionBudget) error {
		if budget.Status.DisruptedPods == nil {
			budget.Status.DisruptedPods = map[string]metav1.Time{}
		}
		budget.Status.DisruptedPods[pod.Name] = metav1.Now()
		budget.Status.DisruptionsAllowed--
		return nil
	})
	return err
}

// budgetToCharge returns nil if the pod's going disrupts nothing, and an error if it may not go.
func budgetToCharge(pod *corev1.Pod, budgets []*policyv1.PodDisruptionBudget) (*policyv1.PodDisruptionBudget, error) {
	if phase := pod.Status.Phase; pod.DeletionTimestamp != nil || phase == corev1.PodPending || phase == corev1.PodSucceeded || phase == corev1.PodFailed {
		return nil, nil
	}
	budgets = slices.DeleteFunc(budgets, func(budget *policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		return err != nil || !selector.Matches(labels.Set(pod.Labels))
	})
	if len(budgets) == 0 {
		return nil, nil
	}
	if len(budgets) > 1 {
		return nil, apierrors.NewInternalError(errors.New("this pod has more than one PodDisruptionBudget, which the eviction subresource does not support"))
	}
	budget, status := budgets[0], budgets[0].Status
	ready := podcondition.Holds(pod, corev1.PodReady)
	always := ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
	switch {
	case !ready && (always || status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy):
		return nil, nil
	case status.ObservedGeneration < budget.Generation:
		return nil, overBudget(1, fmt.Sprintf("The disruption budget %s is still being processed by the server.", budget.Name))
	case status.DisruptionsAllowed <= 0:
		return nil, overBudget(0, fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently",
			budget.Name, status.DesiredHealthy, status.CurrentHealthy))
	}
	return budget, nil
}

func overBudget(retrySeconds int, cause string) error {
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", retrySeconds)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: cause}}
	return err
}
