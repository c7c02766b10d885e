package diagnosis

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const revisionKey = "deployment.kubernetes.io/revision"

func (e *exam) deployment(d *appsv1.Deployment) []Finding {
	sets := only[*appsv1.ReplicaSet](e.children[d.UID])
	found, undo := each(e, sets), e.do("rollout undo", d)
	if d.Spec.Paused {
		undo = e.do("rollout resume", d) + " && " + undo
	}
	serving := slices.IndexFunc(sets, func(set *appsv1.ReplicaSet) bool {
		return set.Status.ReadyReplicas > 0 && set.Annotations[revisionKey] != d.Annotations[revisionKey]
	})
	if serving >= 0 {
		undo += " " + shell("--to-revision="+sets[serving].Annotations[revisionKey])
	}
	for i, f := range found {
		switch {
		case !slices.Contains([]string{"ImagePull", "CrashLoop", "ProbeFailed", "CannotStart"}, f.Reason):
		case serving >= 0:
			found[i].Problem, found[i].Fix = "its rollout is stuck: "+f.Problem, undo
			found[i].Details = slices.Concat([]string{"an earlier revision still serves; " + progressOf(d)}, f.Details)
		case len(sets) > 1:
			found[i].Details = slices.Concat([]string{"if the last change caused it: " + undo}, f.Details)
		}
	}
	return slices.Concat(e.overdue(d, found, undo), e.paused(d), e.rolledBack(d))
}

func progressOf(d *appsv1.Deployment) string {
	return fmt.Sprintf("%d of %d replicas are updated, and %d available", d.Status.UpdatedReplicas, ptr.Deref(d.Spec.Replicas, 1), d.Status.AvailableReplicas)
}

// overdue adds the rollout's own progress to what its pods show.
func (e *exam) overdue(d *appsv1.Deployment, found []Finding, undo string) []Finding {
	for _, c := range d.Status.Conditions {
		if c.Type != appsv1.DeploymentProgressing || c.Status != corev1.ConditionFalse {
			continue
		}
		if c.Reason == "ReplicaSetCreateError" {
			found = append(found, e.refused(d, c.Message, 1)...)
		} else if len(faults(found)) == 0 {
			stuck := Finding{Reason: "RolloutStuck", Problem: "its rollout is stuck", Cause: "it passed its progress deadline: " + progressOf(d), Fix: undo, root: string(d.UID)}
			if len(e.children[d.UID]) < 2 {
				stuck.Fix = e.edit(d)
			}
			found = about(d, stuck)
		} else {
			for i, f := range found {
				found[i].Details = slices.Concat([]string{"the rollout has passed its progress deadline"}, f.Details)
			}
		}
	}
	settled := d.Status.Replicas <= d.Status.UpdatedReplicas && d.Status.AvailableReplicas >= ptr.Deref(d.Spec.Replicas, 1) && d.Status.ObservedGeneration >= d.Generation
	if len(found) == 0 && !settled && !d.Spec.Paused {
		return note(d, "is rolling out: "+progressOf(d))
	}
	return found
}

func (e *exam) paused(d *appsv1.Deployment) []Finding {
	if !d.Spec.Paused {
		return nil
	}
	f := Finding{Reason: "RolloutPaused", Problem: "its rollout is paused", Cause: "spec.paused is set: " + progressOf(d), Fix: e.do("rollout resume", d), root: string(d.UID) + " paused"}
	if steps := d.Annotations["coracle/canary"]; d.Status.Replicas > d.Status.UpdatedReplicas && strings.Contains(steps, "pause") {
		f.Cause = fmt.Sprintf("its canary (%s) waits to be resumed: %s", steps, progressOf(d))
	}
	return about(d, f)
}

// rolledBack reports for as long as the template is one that the server restored.
func (e *exam) rolledBack(workload Object) []Finding {
	if !strings.HasPrefix(workload.GetAnnotations()["revision.coracle/undo"], "server-") {
		return nil
	}
	f := Finding{
		Reason: "RolledBack", Problem: "its last rollout was rolled back", Cause: "the new pods failed, and coracle/rollback restored the earlier template",
		Details: []string{"your manifest still has the bad template; to settle for the restored one: " + e.do("rollout restart", workload)},
		Fix:     e.kubectl(workload.GetNamespace(), "apply", "-f", "CORRECTED.yaml"), root: string(workload.GetUID()) + " undone",
	}
	if event := e.warning(workload, "", "RolledBack"); event != nil {
		f.Cause = event.Message
	}
	return about(workload, f)
}

// podSet examines a controller that keeps a number of pods running.
func (e *exam) podSet(set Object) []Finding {
	var want, isReady int32
	refusal := ""
	if event := e.warning(set, "", "FailedCreate"); event != nil {
		refusal = event.Message
	}
	switch set := set.(type) {
	case *appsv1.ReplicaSet:
		want, isReady, refusal = ptr.Deref(set.Spec.Replicas, 1), set.Status.ReadyReplicas, ""
		for _, c := range set.Status.Conditions {
			if c.Type == appsv1.ReplicaSetReplicaFailure {
				refusal = c.Message
			}
		}
	case *corev1.ReplicationController:
		want, isReady = ptr.Deref(set.Spec.Replicas, 1), set.Status.ReadyReplicas
	case *appsv1.StatefulSet:
		want, isReady = ptr.Deref(set.Spec.Replicas, 1), set.Status.ReadyReplicas
	case *appsv1.DaemonSet:
		want, isReady = set.Status.DesiredNumberScheduled, set.Status.NumberReady
	}
	// A pod that has failed or is stranded no longer matters once it has been replaced.
	// The old pod of a Recreate Deployment is not replaced until it is gone.
	owner, _ := e.controller(set).(*appsv1.Deployment)
	replaced := isReady >= want && kindOf(set) != "DaemonSet"
	if owner != nil && owner.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		replaced = owner.Status.ReadyReplicas >= ptr.Deref(owner.Spec.Replicas, 1)
	}
	pods := slices.DeleteFunc(only[*corev1.Pod](e.children[set.GetUID()]), func(pod *corev1.Pod) bool {
		return replaced && (pod.Status.Phase == corev1.PodFailed && pod.DeletionTimestamp == nil || e.stranded(pod))
	})
	found := each(e, pods)
	present := slices.DeleteFunc(e.podsOf(set), func(pod *corev1.Pod) bool { return kindOf(set) == "ReplicaSet" && e.stranded(pod) })
	if lacking := int(want) - len(present); lacking > 0 && refusal != "" {
		found = append(found, e.refused(set, refusal, lacking)...)
	} else if len(found) == 0 && isReady < want {
		found = note(e.workload(set), fmt.Sprintf("%d of %d pods are ready", isReady, want))
	}
	return append(found, e.rolledBack(set)...)
}
