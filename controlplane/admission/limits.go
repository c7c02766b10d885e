package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	podresource "k8s.io/component-helpers/resource"

	"coracle/controlplane/kinds/defaults"
	"coracle/controlplane/view"
)

const limitRangerAnnotation = "kubernetes.io/limit-ranger"

func limitItems(r *view.Reader, namespace string) (items []corev1.LimitRangeItem) {
	for _, limits := range view.InNamespace[*corev1.LimitRange](r, namespace) {
		items = append(items, limits.Spec.Limits...)
	}
	return items
}

// setDefaultResources gives containers their namespace's default requests and limits, and notes which.
func setDefaultResources(r *view.Reader, pod *corev1.Pod) {
	var notes []string
	fill := func(list *corev1.ResourceList, from corev1.ResourceList, what string) {
		if names := defaults.FillResources(list, from); len(names) > 0 {
			slices.Sort(names)
			notes = append(notes, strings.Join(names, ", ")+" "+what)
		}
	}
	fillAll := func(containers []corev1.Container, role string, item corev1.LimitRangeItem) {
		for i := range containers {
			c := &containers[i]
			fill(&c.Resources.Requests, item.DefaultRequest, "request for "+role+" "+c.Name)
			fill(&c.Resources.Limits, item.Default, "limit for "+role+" "+c.Name)
		}
	}
	for _, item := range limitItems(r, pod.Namespace) {
		if item.Type == corev1.LimitTypeContainer {
			fillAll(pod.Spec.Containers, "container", item)
			fillAll(pod.Spec.InitContainers, "init container", item)
		}
	}
	if len(notes) > 0 {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, limitRangerAnnotation, "LimitRanger plugin set: "+strings.Join(notes, "; "))
	}
}

// CheckLimits says how a valid pod or claim falls outside its namespace's LimitRanges.
func CheckLimits(r *view.Reader, object view.Object) error {
	var faults []error
	pod, isPod := object.(*corev1.Pod)
	claim, isClaim := object.(*corev1.PersistentVolumeClaim)
	for _, item := range limitItems(r, object.GetNamespace()) {
		switch {
		case isPod && item.Type == corev1.LimitTypeContainer:
			for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
				faults = append(faults, outOfRange(item, c.Resources.Requests, c.Resources.Limits)...)
			}
		case isPod && item.Type == corev1.LimitTypePod:
			own := podresource.PodResourcesOptions{ExcludeOverhead: true}
			faults = append(faults, outOfRange(item, podresource.PodRequests(pod, own), podresource.PodLimits(pod, own))...)
		case isClaim && item.Type == corev1.LimitTypePersistentVolumeClaim:
			faults = append(faults, outOfRange(item, claim.Spec.Resources.Requests, nil)...)
		}
	}
	return utilerrors.NewAggregate(faults)
}

// An amount is a container's, pod's or claim's requests or limits.
type amount struct {
	name string
	list corev1.ResourceList
}

func outOfRange(item corev1.LimitRangeItem, requests, limits corev1.ResourceList) []error {
	request, limit := amount{"request", requests}, amount{"limit", limits}
	faults := pastBound(item.Type, "minimum", item.Min, -1, request, limit)
	if item.Type == corev1.LimitTypePersistentVolumeClaim {
		return append(faults, pastBound(item.Type, "maximum", item.Max, 1, request)...)
	}
	return slices.Concat(faults, pastBound(item.Type, "maximum", item.Max, 1, limit, request), pastRatio(item, requests, limits))
}

// pastBound finds the amounts that lie on the given side of a bound. The first amount must be set.
func pastBound(per corev1.LimitType, bound string, bounds corev1.ResourceList, side int, amounts ...amount) (faults []error) {
	for _, name := range slices.Sorted(maps.Keys(bounds)) {
		edge := bounds[name]
		rule := fmt.Sprintf("%s %s usage per %s is %s", bound, name, per, &edge)
		for i, a := range amounts {
			given, has := a.list[name]
			if !has && i == 0 {
				faults = append(faults, fmt.Errorf("%s.  No %s is specified", rule, a.name))
				break
			}
			if has && given.Cmp(edge) == side {
				faults = append(faults, fmt.Errorf("%s, but %s is %s", rule, a.name, &given))
				break
			}
		}
	}
	return faults
}

func pastRatio(item corev1.LimitRangeItem, requests, limits corev1.ResourceList) (faults []error) {
	for _, name := range slices.Sorted(maps.Keys(item.MaxLimitRequestRatio)) {
		most, request, limit := item.MaxLimitRequestRatio[name], requests[name], limits[name]
		rule := fmt.Sprintf("%s max limit to request ratio per %s is %s, but", name, item.Type, &most)
		switch ratio := float64(limit.MilliValue()) / float64(request.MilliValue()); {
		case request.IsZero():
			faults = append(faults, fmt.Errorf("%s no request is specified or request is 0", rule))
		case limit.IsZero():
			faults = append(faults, fmt.Errorf("%s no limit is specified or limit is 0", rule))
		case ratio > float64(most.MilliValue())/1000:
			faults = append(faults, fmt.Errorf("%s provided ratio is %f", rule, ratio))
		}
	}
	return faults
}
