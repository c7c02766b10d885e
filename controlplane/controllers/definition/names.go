package definition

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

type condition = apiextensionsv1.CustomResourceDefinitionCondition

// A claim is a name in a group. Kinds and resources do not compete for names.
type claim struct {
	group, name string
	isKind      bool
}

// holders maps each claim to the name of the definition that has it.
type holders map[claim]string

// planNames serves the oldest definition first. A name that one gives up is free from the next pass on.
func planNames(pass plan.Pass) (p plan.Plan) {
	all, held := view.All[*definition](pass.View), holders{}
	slices.SortStableFunc(all, func(a, b *definition) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, crd := range all {
		held.note(crd)
	}
	for _, crd := range all {
		// A schema can be large, and is copied only for a write.
		updated := *crd
		updated.Status = *crd.Status.DeepCopy()
		named := held.grant(&updated)
		held.note(&updated)
		setConditions(&updated, named, pass.Now)
		if !equality.Semantic.DeepEqual(updated.Status, crd.Status) {
			p.Do(plan.UpdateStatus, updated.DeepCopy())
		}
	}
	return p
}

func (h holders) note(crd *definition) {
	names := crd.Status.AcceptedNames
	for _, name := range append([]string{names.Plural, names.Singular}, names.ShortNames...) {
		h[claim{crd.Spec.Group, name, false}] = crd.Name
	}
	for _, name := range []string{names.Kind, names.ListKind} {
		h[claim{crd.Spec.Group, name, true}] = crd.Name
	}
}

// grant accepts those of a definition's names that are free, and returns its NamesAccepted condition.
func (h holders) grant(crd *definition) condition {
	verdict := condition{Type: apiextensionsv1.NamesAccepted, Status: apiextensionsv1.ConditionTrue, Reason: "NoConflicts", Message: "no conflicts found"}
	free := func(what string, isKind bool, names ...string) bool {
		for _, name := range names {
			if holder, taken := h[claim{crd.Spec.Group, name, isKind}]; taken && holder != crd.Name {
				verdict.Status, verdict.Reason, verdict.Message = apiextensionsv1.ConditionFalse, what+"Conflict", fmt.Sprintf("%q is already in use", name)
				return false
			}
		}
		return true
	}
	wanted, accepted := crd.Spec.Names, &crd.Status.AcceptedNames
	if free("Plural", false, wanted.Plural) {
		accepted.Plural = wanted.Plural
	}
	if free("Singular", false, wanted.Singular) {
		accepted.Singular = wanted.Singular
	}
	if free("ShortNames", false, wanted.ShortNames...) {
		accepted.ShortNames = wanted.ShortNames
	}
	if free("Kind", true, wanted.Kind) {
		accepted.Kind = wanted.Kind
	}
	if free("ListKind", true, wanted.ListKind) {
		accepted.ListKind = wanted.ListKind
	}
	accepted.Categories = wanted.Categories
	return verdict
}

// setConditions leaves an established definition so, under the names that it had.
func setConditions(crd *definition, named condition, now time.Time) {
	conditions := []condition{named}
	switch {
	case apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established):
	case named.Status == apiextensionsv1.ConditionTrue:
		conditions = append(conditions, condition{
			Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionTrue, Reason: "InitialNamesAccepted", Message: "the initial names have been accepted",
		})
	default:
		conditions = append(conditions, condition{
			Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionFalse, Reason: "NotAccepted", Message: "not all names are accepted",
		})
	}
	if apihelpers.IsProtectedCommunityGroup(crd.Spec.Group) {
		conditions = append(conditions, approval(crd))
	}
	for _, next := range conditions {
		next.LastTransitionTime = metav1.NewTime(now)
		old := apihelpers.FindCRDCondition(crd, next.Type)
		if old == nil {
			crd.Status.Conditions = append(crd.Status.Conditions, next)
			continue
		}
		if old.Status == next.Status {
			next.LastTransitionTime = old.LastTransitionTime
		}
		*old = next
	}
}

// approval reports on the annotation that a definition in one of Kubernetes' own groups needs.
func approval(crd *definition) condition {
	state, message := apihelpers.GetAPIApprovalState(crd.Annotations)
	verdict := condition{Type: apiextensionsv1.KubernetesAPIApprovalPolicyConformant, Status: apiextensionsv1.ConditionFalse, Reason: "UnapprovedAnnotation", Message: message}
	if state == apihelpers.APIApproved {
		verdict.Status, verdict.Reason = apiextensionsv1.ConditionTrue, "ApprovedAnnotation"
	}
	return verdict
}
