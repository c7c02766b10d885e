package registry

import (
	"bytes"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"coracle/controlplane/annotations"
)

const rollbackManager = "rollback"

// recordOwners notes who wrote the fields that an update changes. What an automatic
// rollback restores goes to whoever applied the template. Were it the controller's,
// their next server-side apply, such as Helm's upgrade with the fix, would conflict.
func (w way) recordOwners(old, object runtime.Object, manager string) (runtime.Object, error) {
	if annotations.JustRolledBack(object.(metav1.Object), old.(metav1.Object)) {
		for _, entry := range old.(metav1.Object).GetManagedFields() {
			if entry.Operation == metav1.ManagedFieldsOperationApply && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:image"`)) {
				object = w.fields.UpdateNoErrors(old, object, rollbackManager)
				return object, csaupgrade.UpgradeManagedFields(object, sets.New(rollbackManager), entry.Manager)
			}
		}
	}
	return w.fields.UpdateNoErrors(old, object, manager), nil
}
