package kinds

import (
	"maps"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/annotations"
)

// deploymentChanged counts annotations, because they are copied to the ReplicaSets.
func deploymentChanged(deployment, old *appsv1.Deployment) bool {
	return specChanged(deployment, old) || !maps.Equal(deployment.Annotations, old.Annotations)
}

func prepareWorkload[T apiObject](workload, old T) {
	var absent T
	if old != absent {
		annotations.Prepare(workload, old)
	}
}

// prepareDaemonSet counts the template's changes in an annotation.
func prepareDaemonSet(set, old *appsv1.DaemonSet) {
	prepareWorkload(set, old)
	counter := set
	if old != nil {
		counter = old
	}
	count, _ := strconv.ParseInt(counter.Annotations[appsv1.DeprecatedTemplateGeneration], 10, 64)
	if old != nil && differ(&set.Spec.Template, &old.Spec.Template) {
		count++
	}
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, appsv1.DeprecatedTemplateGeneration, strconv.FormatInt(max(count, 1), 10))
}

// prepareJob ties a new Job to its pods by its UID, unless it picks them itself.
func prepareJob(job, old *batchv1.Job) {
	if old != nil || ptr.Deref(job.Spec.ManualSelector, false) {
		return
	}
	template, uid := &job.Spec.Template.ObjectMeta, string(job.UID)
	for label, value := range map[string]string{
		batchv1.ControllerUidLabel: uid, "controller-uid": uid, batchv1.JobNameLabel: job.Name, "job-name": job.Name,
	} {
		if !metav1.HasLabel(*template, label) {
			metav1.SetMetaDataLabel(template, label, value)
		}
	}
	if len(job.Labels) == 0 {
		job.Labels = maps.Clone(template.Labels)
	}
	if job.Spec.Selector == nil {
		job.Spec.Selector = &metav1.LabelSelector{}
	}
	if _, given := job.Spec.Selector.MatchLabels[batchv1.ControllerUidLabel]; !given {
		metav1.AddLabelToSelector(job.Spec.Selector, batchv1.ControllerUidLabel, uid)
	}
}
