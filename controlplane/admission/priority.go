package admission

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/view"
)

// resolvePriority copies the priority and preemption policy of the pod's class into the pod.
func resolvePriority(r *view.Reader, pod *corev1.Pod) error {
	spec := &pod.Spec
	var class *schedulingv1.PriorityClass
	if spec.PriorityClassName == "" {
		class = defaultPriorityClass(r)
	} else if class = view.Get[*schedulingv1.PriorityClass](r, "", spec.PriorityClassName); class == nil {
		return fmt.Errorf("no PriorityClass with name %s was found", spec.PriorityClassName)
	}
	priority, policy := int32(0), corev1.PreemptLowerPriority
	if class != nil {
		spec.PriorityClassName, priority, policy = class.Name, class.Value, ptr.Deref(class.PreemptionPolicy, policy)
	}
	if given := ptr.Deref(spec.Priority, priority); given != priority {
		return fmt.Errorf("spec.priority is %d, but the priority class gives %d; leave it out", given, priority)
	}
	if given := ptr.Deref(spec.PreemptionPolicy, policy); given != policy {
		return fmt.Errorf("spec.preemptionPolicy is %s, but the priority class gives %s; leave it out", given, policy)
	}
	spec.Priority, spec.PreemptionPolicy = &priority, &policy
	return nil
}

// defaultPriorityClass returns the global default, or nil. Two racing writes
// can make two of them; the lower wins.
func defaultPriorityClass(r *view.Reader) *schedulingv1.PriorityClass {
	var lowest *schedulingv1.PriorityClass
	for _, class := range view.All[*schedulingv1.PriorityClass](r) {
		if class.GlobalDefault && (lowest == nil || class.Value < lowest.Value) {
			lowest = class
		}
	}
	return lowest
}

func checkSoleDefault(r *view.Reader, class *schedulingv1.PriorityClass) error {
	if current := defaultPriorityClass(r); class.GlobalDefault && current != nil && current.Name != class.Name {
		return fmt.Errorf("PriorityClass %s is already marked as default. Only one default can exist", current.Name)
	}
	return nil
}
