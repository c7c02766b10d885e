// Package autoscaler resizes the workloads of HorizontalPodAutoscalers by the CPU
// and memory that their pods use, or by an adapter's metrics. Each new measurement wakes it. What it has
// recommended and done is kept in memory, so a new server starts the windows afresh.
package autoscaler

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/scalable"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

const (
	// restAfterResize outlasts the measurements that were taken at the old size.
	restAfterResize = 15 * time.Second
	// restAfterReport keeps the pods' measurements, which come one by one, from each costing a write.
	restAfterReport = 3 * time.Second
)

type autoscaler = autoscalingv2.HorizontalPodAutoscaler

// Controller returns the autoscaler.
func Controller() plan.Controller {
	return plan.Controller{Name: "horizontal-pod-autoscaler", Kinds: []string{view.KindOf[*autoscaler]()}, Plan: planAutoscaler}
}

// review is one pass over one autoscaler. It changes its own copies of both.
type review struct {
	plan.Pass
	plan    plan.Plan
	hpa     *autoscaler
	history *scalingHistory
	// warnings are recorded if the status changes.
	warnings []*plan.Event
}

func planAutoscaler(pass plan.Pass) (p plan.Plan) {
	hpa := view.Get[*autoscaler](pass.View, pass.Subject.Namespace, pass.Subject.Name)
	last := view.Get[*scalingHistory](pass.View, "", pass.Subject.String())
	if last != nil && (hpa == nil || last.UID != hpa.UID) {
		p.Do(plan.Forget, last)
		return p
	}
	if hpa == nil {
		return p
	}
	if last == nil {
		last = &scalingHistory{ObjectMeta: metav1.ObjectMeta{Name: pass.Subject.String(), UID: hpa.UID}}
	}
	if pass.Now.Before(last.restUntil) && last.Generation == hpa.Generation {
		p.RecheckAt(last.restUntil)
		return p
	}
	r := &review{Pass: pass, hpa: hpa.DeepCopy(), history: new(*last)}
	r.hpa.Status.ObservedGeneration, r.history.Generation = new(hpa.Generation), hpa.Generation
	r.run()
	reported := !equality.Semantic.DeepEqual(r.hpa.Status, hpa.Status)
	if rest := pass.Now.Add(restAfterReport); reported && rest.After(r.history.restUntil) {
		r.history.restUntil = rest
	}
	if !reflect.DeepEqual(r.history, last) {
		r.plan.Do(plan.Remember, r.history)
	}
	if reported {
		r.plan.Do(plan.UpdateStatus, r.hpa)
		for _, warning := range r.warnings {
			r.plan.Record(warning)
		}
	}
	return r.plan
}

func (r *review) run() {
	ref, status := r.hpa.Spec.ScaleTargetRef, &r.hpa.Status
	workload := scalable.Find(r.View, ref.APIVersion, ref.Kind, r.hpa.Namespace, ref.Name)
	if workload == nil {
		r.fail(autoscalingv2.AbleToScale, "FailedGetScale", "the HPA controller was unable to get the target's current scale",
			fmt.Errorf("no %s %q of apiVersion %q that can be scaled; check spec.scaleTargetRef", ref.Kind, ref.Name, ref.APIVersion))
		return
	}
	r.set(autoscalingv2.AbleToScale, true, "SucceededGetScale", "the HPA controller was able to get the target's current scale")
	status.CurrentReplicas, status.CurrentMetrics = workload.Replicas, nil
	switch least := ptr.Deref(r.hpa.Spec.MinReplicas, 1); {
	case workload.Replicas == 0:
		status.DesiredReplicas = 0
		r.set(autoscalingv2.ScalingActive, false, "ScalingDisabled", "scaling is disabled since the replica count of the target is zero")
	case r.rival() != "":
		r.fail(autoscalingv2.ScalingActive, "AmbiguousSelector", "the target has more than one autoscaler", fmt.Errorf("HPA %q scales it too; delete one", r.rival()))
	case workload.Replicas > r.hpa.Spec.MaxReplicas:
		r.resize(workload, r.hpa.Spec.MaxReplicas, "Current number of replicas above Spec.MaxReplicas")
	case workload.Replicas < least:
		r.resize(workload, least, "Current number of replicas below Spec.MinReplicas")
	case workload.Selector == "":
		r.fail(autoscalingv2.ScalingActive, "InvalidSelector", "the HPA target's scale is missing a selector", errors.New("set labelSelectorPath in its definition, and the field that it names"))
	default:
		r.followMetrics(workload)
	}
}

func (r *review) rival() string {
	for _, other := range view.InNamespace[*autoscaler](r.View, r.hpa.Namespace) {
		if a, b := other.Spec.ScaleTargetRef, r.hpa.Spec.ScaleTargetRef; other.Name != r.hpa.Name && a.Kind == b.Kind && a.Name == b.Name {
			return other.Name
		}
	}
	return ""
}

func (r *review) followMetrics(workload *scalable.Workload) {
	recommended, metric, known := r.recommend(workload)
	if !known {
		return
	}
	r.set(autoscalingv2.ScalingActive, true, "ValidMetricFound", "the HPA was able to successfully calculate a replica count from "+metric)
	desired := r.limit(workload.Replicas, r.stabilize(workload.Replicas, recommended))
	if desired > workload.Replicas {
		r.resize(workload, desired, metric+" above target")
	} else {
		r.resize(workload, desired, "All metrics below target")
	}
}

func (r *review) resize(workload *scalable.Workload, replicas int32, why string) {
	if r.hpa.Status.DesiredReplicas = replicas; replicas == workload.Replicas {
		return
	}
	message, about := fmt.Sprintf("New size: %d; reason: %s", replicas, why), r.View.Object(r.Subject)
	r.plan.Add(plan.Write{
		Verb: plan.Update, Object: workload.Resized(replicas),
		Done: plan.Normal(about, "SuccessfulRescale", message), Failed: plan.Warning(about, "FailedRescale", message+"; error: {error}"),
	})
	r.set(autoscalingv2.AbleToScale, true, "SucceededRescale", fmt.Sprintf("the HPA controller was able to update the target scale to %d", replicas))
	r.hpa.Status.LastScaleTime = &metav1.Time{Time: r.Now}
	r.history.resized(replicas-workload.Replicas, r.Now)
}

func (r *review) fail(kind autoscalingv2.HorizontalPodAutoscalerConditionType, reason, consequence string, cause error) {
	r.set(kind, false, reason, consequence+": "+cause.Error())
	r.warnings = append(r.warnings, plan.Warning(r.View.Object(r.Subject), reason, cause.Error()))
}

func (r *review) set(kind autoscalingv2.HorizontalPodAutoscalerConditionType, holds bool, reason, message string) {
	condition := autoscalingv2.HorizontalPodAutoscalerCondition{
		Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(r.Now),
	}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	conditions := &r.hpa.Status.Conditions
	i := slices.IndexFunc(*conditions, func(old autoscalingv2.HorizontalPodAutoscalerCondition) bool { return old.Type == kind })
	if i < 0 {
		*conditions = append(*conditions, condition)
		return
	}
	if old := (*conditions)[i]; old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	(*conditions)[i] = condition
}
