package quota

import (
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	library "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/apiserver/pkg/quota/v1/generic"
)

// An evaluator presents one resource's usage to the library's check.
type evaluator struct {
	library.Evaluator
	now time.Time
}

func evaluatorOf(of schema.GroupResource) evaluator {
	return evaluator{generic.NewObjectCountEvaluator(of, nil, ""), time.Now()}
}

// Handles picks the writes that can use more.
func (e evaluator) Handles(a admission.Attributes) bool {
	of := e.GroupResource()
	grows := of == pods || of == services || of == claims
	return a.GetSubresource() == "" && (a.GetOperation() == admission.Create || a.GetOperation() == admission.Update && grows)
}

func (e evaluator) MatchingResources(names []corev1.ResourceName) []corev1.ResourceName {
	return slices.DeleteFunc(slices.Clone(names), func(name corev1.ResourceName) bool { return userOf(name) != e.GroupResource() })
}

func (e evaluator) limitedBy(quota *corev1.ResourceQuota) bool {
	return len(e.MatchingResources(library.ResourceNames(quota.Spec.Hard))) > 0
}

func (e evaluator) Matches(quota *corev1.ResourceQuota, object runtime.Object) (bool, error) {
	return e.limitedBy(quota) && covers(quota, object), nil
}

func (e evaluator) Usage(object runtime.Object) (corev1.ResourceList, error) {
	return usageOf(e.GroupResource(), object, e.now), nil
}

// Constraints makes each container state the processor time and memory that a quota limits.
func (evaluator) Constraints(limited []corev1.ResourceName, object runtime.Object) error {
	pod, isPod := object.(*corev1.Pod)
	if !isPod {
		return nil
	}
	var gaps []string
	for _, name := range slices.Sorted(slices.Values(limited)) {
		bare, isLimit := strings.CutPrefix(strings.TrimPrefix(string(name), "requests."), "limits.")
		var silent []string
		for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			stated := c.Resources.Requests
			if isLimit {
				stated = c.Resources.Limits
			}
			if _, has := stated[corev1.ResourceName(bare)]; !has && (bare == "cpu" || bare == "memory") {
				silent = append(silent, c.Name)
			}
		}
		if slices.Sort(silent); len(silent) > 0 {
			gaps = append(gaps, string(name)+" for: "+strings.Join(silent, ","))
		}
	}
	if len(gaps) > 0 {
		return errors.New("must specify " + strings.Join(gaps, "; "))
	}
	return nil
}
