// Package binding runs the scheduler over all pending pods at once, and turns
// its decisions into writes. While no pod is pending, only a new one wakes it.
package binding

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/controllers/disrupt"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/internal/claimrules"
	"coracle/scheduler"
)

// maxRefusalsPerPass keeps a crowd of unschedulable pods from holding up one that
// fits. These writes wake the pass that makes the next ones.
const maxRefusalsPerPass = 256

// Controller places the pods that name the default scheduler.
func Controller() plan.Controller {
	return plan.Controller{Name: corev1.DefaultSchedulerName, Plan: place}
}

func place(pass plan.Pass) plan.Plan {
	var pending []*corev1.Pod
	var binds, reservations, refusals []plan.Write
	var victims []disrupt.Removal
	for _, pod := range pass.View.PodsOn("") {
		switch {
		case !podstate.Active(pod) || pod.Spec.SchedulerName != corev1.DefaultSchedulerName:
		case len(pod.Spec.SchedulingGates) > 0:
			refusals = append(refusals, refuse(scheduler.Decision{Pod: pod}, pass.Now)...)
		default:
			pending = append(pending, pod)
		}
	}
	for _, decision := range scheduler.Schedule(source{pass.View}, pending) {
		switch {
		case decision.Node == "":
			refusals = append(refusals, refuse(decision, pass.Now)...)
			victims = append(victims, preempt(decision)...)
		case len(decision.Reservations) > 0:
			reservations = append(reservations, reserve(decision)...)
		default:
			binds = append(binds, bind(decision))
		}
	}
	refusals = refusals[:min(len(refusals), maxRefusalsPerPass)]
	// Binds come first: they are on the start path, and a failed write drops the later ones.
	return plan.Plan{Writes: slices.Concat(binds, reservations, disrupt.Writes(pass.Now, victims...), refusals)}
}

func bind(decision scheduler.Decision) plan.Write {
	pod := decision.Pod.DeepCopy()
	pod.Spec.NodeName = decision.Node
	message := fmt.Sprintf("Successfully assigned %s/%s to %s", pod.Namespace, pod.Name, decision.Node)
	return plan.Write{Verb: plan.Bind, Object: pod, Done: plan.Normal(decision.Pod, "Scheduled", message)}
}

// reserve hands the pod's claims to the volume controllers. A later pass finds
// them bound, and binds the pod.
func reserve(decision scheduler.Decision) (writes []plan.Write) {
	for _, reservation := range decision.Reservations {
		switch {
		case reservation.Made:
		case reservation.Volume != nil:
			writes = append(writes, plan.Write{Verb: plan.Update, Object: claimrules.Reserve(reservation.Volume, reservation.Claim)})
		default:
			writes = append(writes, plan.Write{Verb: plan.Update, Object: claimrules.Select(reservation.Claim, decision.Node)})
		}
	}
	return writes
}

// refuse says why the pod stays pending, unless its status says so already.
func refuse(decision scheduler.Decision, now time.Time) []plan.Write {
	pod := decision.Pod
	wanted := corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: decision.Refusal,
	}
	event := plan.Warning(pod, "FailedScheduling", decision.Refusal)
	if len(pod.Spec.SchedulingGates) > 0 {
		wanted.Reason, wanted.Message, event = corev1.PodReasonSchedulingGated, "Scheduling is blocked due to non-empty scheduling gates", nil
	}
	old := podstate.Condition(pod, corev1.PodScheduled)
	if old != nil && old.Reason == wanted.Reason && old.Message == wanted.Message && pod.Status.NominatedNodeName == decision.Nominated {
		return nil
	}
	pod = pod.DeepCopy()
	pod.Status.NominatedNodeName = decision.Nominated
	disrupt.SetCondition(pod, now, wanted)
	return []plan.Write{{Verb: plan.UpdateStatus, Object: pod, Done: event}}
}

func preempt(decision scheduler.Decision) (removals []disrupt.Removal) {
	for _, victim := range decision.Victims {
		removals = append(removals, disrupt.Removal{
			Pod:     victim,
			Reason:  corev1.PodReasonPreemptionByScheduler,
			Message: corev1.DefaultSchedulerName + ": preempting to accommodate a higher priority pod",
			Event:   plan.Normal(victim, "Preempted", fmt.Sprintf("Preempted by pod %s on node %s", decision.Pod.UID, decision.Nominated)),
		})
	}
	return removals
}
