package configwatch

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/annotations"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// sourceRecord holds, in memory only, the sources as a workload's pods have them,
// so that one that is deleted and created again can be compared.
type sourceRecord struct {
	metav1.ObjectMeta
	sources map[string]view.Object
}

func recordOf(pass plan.Pass) *sourceRecord {
	return view.Get[*sourceRecord](pass.View, "", pass.Subject.String())
}

func forget(pass plan.Pass, p *plan.Plan) {
	if record := recordOf(pass); record != nil {
		p.Do(plan.Forget, record)
	}
}

// survey returns the versions of the workload's sources, and the names of those
// whose data running pods lack. A deleted source keeps its last version: new pods could not start without it.
func survey(pass plan.Pass, p *plan.Plan, workload view.Object, last map[string]string) (versions map[string]string, changed []string) {
	var before map[string]view.Object
	if record := recordOf(pass); record != nil {
		before = record.sources
	}
	versions, held := map[string]string{}, map[string]view.Object{}
	used := sources(&annotations.TemplateOf(workload).Spec)
	for _, name := range slices.Sorted(maps.Keys(used)) {
		kind, objectName, _ := strings.Cut(name, " ")
		was, known := last[name]
		if old := before[name]; old != nil && version(old) == was {
			held[name] = old
		}
		source := pass.View.Object(view.Key{Kind: kind, Namespace: workload.GetNamespace(), Name: objectName})
		if source == nil {
			if known {
				versions[name] = was
			}
			continue
		}
		// Pods wait for a required source to appear, but start without an optional one.
		switch versions[name] = version(source); {
		case versions[name] == was:
			held[name] = source
		case !used[name] || known && !madeAgain(held[name], source):
			changed = append(changed, name)
		}
	}
	if !maps.Equal(held, before) {
		p.Do(plan.Remember, &sourceRecord{metav1.ObjectMeta{Name: pass.Subject.String()}, held})
	}
	return versions, changed
}

func version(source view.Object) string {
	return fmt.Sprintf("%s/%d", source.GetUID(), source.GetGeneration())
}

// madeAgain reports whether a source is a new object with the old one's data. Old may be nil.
func madeAgain(old, source view.Object) bool {
	if old == nil || old.GetUID() == source.GetUID() {
		return false
	}
	if secret, isSecret := source.(*corev1.Secret); isSecret {
		return maps.EqualFunc(old.(*corev1.Secret).Data, secret.Data, bytes.Equal)
	}
	was, is := old.(*corev1.ConfigMap), source.(*corev1.ConfigMap)
	return maps.Equal(was.Data, is.Data) && maps.EqualFunc(was.BinaryData, is.BinaryData, bytes.Equal)
}
