package deployment

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Reasons of the Progressing condition.
const (
	reasonCreated     = "NewReplicaSetCreated"
	reasonCreateError = "ReplicaSetCreateError"
	reasonProgressed  = "ReplicaSetUpdated"
	reasonComplete    = "NewReplicaSetAvailable"
	reasonTimedOut    = "ProgressDeadlineExceeded"
	reasonPaused      = "DeploymentPaused"
	reasonResumed     = "DeploymentResumed"
)

type condition = appsv1.DeploymentCondition

// report writes the status, and with it the revision annotation, if either has changed.
func (r *rollout) report() {
	status := r.counts()
	status.Conditions = slices.Clone(r.d.Status.Conditions)
	available := &condition{Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable", Message: "Deployment has minimum availability."}
	if int(status.AvailableReplicas) < r.replicas-r.maxUnavailable {
		available = &condition{Status: corev1.ConditionFalse, Reason: "MinimumReplicasUnavailable", Message: "Deployment does not have minimum availability."}
	}
	r.setCondition(&status, appsv1.DeploymentAvailable, available)
	r.setCondition(&status, appsv1.DeploymentProgressing, r.progress(status))
	r.setCondition(&status, appsv1.DeploymentReplicaFailure, r.replicaFailure())

	renumbered := (r.latest.stored || r.latest.wanted && r.pass.Refused == nil) && number(r.d, revisionKey) != r.revision()
	if !renumbered && equality.Semantic.DeepEqual(status, r.d.Status) {
		return
	}
	changed := r.d.DeepCopy()
	changed.Status = status
	if renumbered {
		metav1.SetMetaDataAnnotation(&changed.ObjectMeta, revisionKey, strconv.FormatInt(r.revision(), 10))
	}
	ownership.Report(&r.plan, r.pass, changed)
}

// counts returns the status but for its conditions.
func (r *rollout) counts() appsv1.DeploymentStatus {
	status := appsv1.DeploymentStatus{ObservedGeneration: r.d.Generation, CollisionCount: r.collisions, UpdatedReplicas: r.latest.Status.Replicas}
	places := 0
	for _, m := range r.members() {
		places += m.size
		status.Replicas += m.Status.Replicas
		status.ReadyReplicas += m.Status.ReadyReplicas
		status.AvailableReplicas += m.Status.AvailableReplicas
	}
	status.UnavailableReplicas = max(0, int32(places)-status.AvailableReplicas)
	return status
}

func (r *rollout) complete(status appsv1.DeploymentStatus) bool {
	want := int32(r.replicas)
	return r.latest.stored && status.Replicas == want && status.UpdatedReplicas == want && status.AvailableReplicas == want
}

// progress returns the Progressing condition. The deadline runs from its update time.
func (r *rollout) progress(status appsv1.DeploymentStatus) *condition {
	seconds := ptr.Deref(r.d.Spec.ProgressDeadlineSeconds, math.MaxInt32)
	if seconds == math.MaxInt32 {
		return nil
	}
	var last condition
	if i := indexOf(status.Conditions, appsv1.DeploymentProgressing); i >= 0 {
		last = status.Conditions[i]
	}
	next := r.news(status, last)
	if next.Status == corev1.ConditionFalse || next.Reason == reasonPaused || next.Reason == reasonComplete || r.notes.Waiting {
		return &next
	}
	since := next.LastUpdateTime.Time
	if since.IsZero() {
		since = r.pass.Now
	}
	if r.notes.Since.After(since) {
		since = r.notes.Since // a canary's wait is no lack of progress
	}
	// The stored time is rounded down, so a second is added.
	if deadline := since.Add(time.Duration(seconds+1) * time.Second); r.pass.Now.Before(deadline) {
		r.plan.RecheckAt(deadline)
		return &next
	}
	return &condition{Status: corev1.ConditionFalse, Reason: reasonTimedOut, Message: fmt.Sprintf("ReplicaSet %q has timed out progressing.", r.latest.Name)}
}

// news returns the Progressing condition for what has just happened, or else the last.
func (r *rollout) news(status appsv1.DeploymentStatus, last condition) condition {
	name, was, refused := strconv.Quote(r.latest.Name), r.d.Status, r.pass.Refused
	sameRollout := strings.Contains(last.Message, name) || last.Reason == reasonResumed
	advanced := status.UpdatedReplicas > was.UpdatedReplicas || status.ReadyReplicas > was.ReadyReplicas ||
		status.AvailableReplicas > was.AvailableReplicas || status.Replicas-status.UpdatedReplicas < was.Replicas-was.UpdatedReplicas
	now := metav1.NewTime(r.pass.Now.Truncate(time.Second))
	switch {
	case r.d.Spec.Paused && last.Reason == reasonTimedOut:
		return last
	case r.d.Spec.Paused:
		return condition{Status: corev1.ConditionUnknown, Reason: reasonPaused, Message: "Deployment is paused"}
	case r.complete(status):
		return condition{Status: corev1.ConditionTrue, Reason: reasonComplete, Message: "ReplicaSet " + name + " has successfully progressed."}
	case !r.latest.stored && refused != nil && refused.Verb == plan.Create && refused.Kind == view.KindOf[*appsv1.ReplicaSet]():
		return condition{Status: corev1.ConditionFalse, Reason: reasonCreateError, Message: createFailure(r.latest.Name, refused.Message)}
	case !r.latest.stored && r.latest.wanted:
		return condition{Status: corev1.ConditionTrue, Reason: reasonCreated, Message: "Created new replica set " + name, LastUpdateTime: now}
	case last.Reason == reasonPaused:
		return condition{Status: corev1.ConditionUnknown, Reason: reasonResumed, Message: "Deployment is resumed"}
	case last.Reason == reasonComplete && sameRollout && status.Replicas == status.UpdatedReplicas:
		return last // scaling, or the loss of a pod, is no rollout
	case advanced || !sameRollout || last.Reason == reasonComplete || last.Reason == reasonCreateError:
		return condition{Status: corev1.ConditionTrue, Reason: reasonProgressed, Message: "ReplicaSet " + name + " is progressing.", LastUpdateTime: now}
	}
	return last
}

func (r *rollout) replicaFailure() *condition {
	for _, m := range slices.Backward(r.members()) {
		for _, c := range m.Status.Conditions {
			if c.Type == appsv1.ReplicaSetReplicaFailure {
				return &condition{Status: c.Status, Reason: c.Reason, Message: c.Message}
			}
		}
	}
	return nil
}

// setCondition stores a condition, or with nil removes it. Its times move only
// with its content, unless it brings an update time of its own.
func (r *rollout) setCondition(status *appsv1.DeploymentStatus, kind appsv1.DeploymentConditionType, next *condition) {
	now := metav1.NewTime(r.pass.Now)
	transition := now
	if i := indexOf(status.Conditions, kind); i >= 0 {
		last := status.Conditions[i]
		if next != nil && next.Status == last.Status {
			if next.Reason == last.Reason && next.Message == last.Message && !next.LastUpdateTime.After(last.LastUpdateTime.Time) {
				return
			}
			transition = last.LastTransitionTime
		}
		status.Conditions = slices.Delete(status.Conditions, i, i+1)
	}
	if next != nil {
		next.Type, next.LastUpdateTime, next.LastTransitionTime = kind, now, transition
		status.Conditions = append(status.Conditions, *next)
	}
}

func indexOf(conditions []condition, kind appsv1.DeploymentConditionType) int {
	return slices.IndexFunc(conditions, func(c condition) bool { return c.Type == kind })
}
