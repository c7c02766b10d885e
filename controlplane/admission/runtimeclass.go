package admission

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"coracle/controlplane/kinds/compat"
	"coracle/controlplane/view"
)

// applyRuntimeClass gives the pod its class's overhead, node selector and tolerations.
func applyRuntimeClass(r *view.Reader, spec *corev1.PodSpec) error {
	class := &nodev1.RuntimeClass{}
	if name := ptr.Deref(spec.RuntimeClassName, ""); name != "" {
		if class = view.Get[*nodev1.RuntimeClass](r, "", name); class == nil {
			return fmt.Errorf("pod rejected: RuntimeClass %q not found", name)
		}
		if !compat.HasHandler(class) {
			return fmt.Errorf("pod rejected: RuntimeClass %q has the handler %q, which Coracle's nodes lack; remove spec.runtimeClassName", name, class.Handler)
		}
	}
	overhead := ptr.Deref(class.Overhead, nodev1.Overhead{}).PodFixed
	if len(spec.Overhead) > 0 && !equality.Semantic.DeepEqual(spec.Overhead, overhead) {
		return errors.New("pod rejected: spec.overhead is not that of the pod's RuntimeClass; leave it out")
	}
	spec.Overhead = overhead.DeepCopy()
	if class.Scheduling == nil {
		return nil
	}
	if labels.Conflicts(spec.NodeSelector, class.Scheduling.NodeSelector) {
		return fmt.Errorf("pod rejected: spec.nodeSelector conflicts with that of RuntimeClass %q", class.Name)
	}
	spec.NodeSelector = labels.Merge(spec.NodeSelector, class.Scheduling.NodeSelector)
	for _, toleration := range class.Scheduling.Tolerations {
		if !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
			spec.Tolerations = append(spec.Tolerations, *toleration.DeepCopy())
		}
	}
	return nil
}
