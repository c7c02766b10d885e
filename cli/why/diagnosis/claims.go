package diagnosis

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"coracle/internal/podrefs"
)

func (e *exam) missingClaim(namespace, name string) Finding {
	manifest := tree{
		"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": tree{"name": name},
		"spec": tree{"accessModes": []string{"ReadWriteOnce"}, "resources": nest("1Gi", "requests", "storage")},
	}
	return Finding{
		Reason: "MissingClaim", Problem: "cannot be scheduled", Cause: fmt.Sprintf("PersistentVolumeClaim %s does not exist", name),
		Fix: shell("echo", encode(manifest)) + " | " + e.kubectl(namespace, "create", "-f", "-"),
	}
}

func (e *exam) claim(claim *corev1.PersistentVolumeClaim) []Finding {
	f := Finding{Reason: "ClaimUnbound", Problem: "has no volume", Fix: e.reapply(claim), root: string(claim.UID)}
	warning, class := e.warning(claim, "", ""), ptr.Deref(claim.Spec.StorageClassName, "")
	switch {
	case claim.Status.Phase == corev1.ClaimBound:
		return nil
	case claim.Status.Phase == corev1.ClaimLost:
		f.Cause = fmt.Sprintf("its PersistentVolume %s is gone", claim.Spec.VolumeName)
	case warning != nil:
		if f.Cause = warning.Message; strings.HasPrefix(f.Cause, "storageclass.") {
			f.Cause = fmt.Sprintf("StorageClass %s does not exist", class)
			f.Fix = e.do("get", claim, "-o", "json") + " | " +
				e.kubectl("", "patch", "--local", "-f", "-", "-o", "json", "-p", encode(nest(nil, "spec", "storageClassName"))) + " | " +
				e.kubectl(claim.Namespace, "replace", "--force", "-f", "-")
		}
	case class != "" && claim.Spec.VolumeName == "":
		return note(claim, "waits for a pod to use it, or for its volume to be made")
	default:
		f.Cause = "it has no StorageClass, and no free PersistentVolume suits it"
		if claim.Spec.VolumeName != "" {
			f.Cause = fmt.Sprintf("its PersistentVolume %s does not exist", claim.Spec.VolumeName)
		}
		f.Fix, f.passing = e.kubectl("", "apply", "-f", "VOLUME.yaml"), e.since(claim.CreationTimestamp) < moment
	}
	return about(claim, f)
}

// claimsOf returns those of the pod's claims that exist.
func (e *exam) claimsOf(pod *corev1.Pod) (claims []*corev1.PersistentVolumeClaim) {
	for _, name := range podrefs.Of(pod).Claims {
		if claim := named[*corev1.PersistentVolumeClaim](e, pod.Namespace, name); claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims
}

// claimInUse explains the finalizer that protects a claim.
func (e *exam) claimInUse(claim Object) (Finding, bool) {
	for _, pod := range all[*corev1.Pod](e, claim.GetNamespace()) {
		if pod.Spec.NodeName != "" && slices.Contains(podrefs.Of(pod).Claims, claim.GetName()) {
			return Finding{
				Reason: "Finalizer", Problem: "its deletion is held", Fix: e.do("delete", pod), passing: pod.DeletionTimestamp != nil,
				Cause: fmt.Sprintf("finalizer %s keeps claim %s while pod %s uses it", claimProtection, claim.GetName(), pod.Name),
			}, true
		}
	}
	return Finding{}, false
}

// volumeNode returns the node that a claim's volume was made on, or "".
func volumeNode(claim *corev1.PersistentVolumeClaim) string {
	return claim.Annotations["volume.kubernetes.io/selected-node"]
}
