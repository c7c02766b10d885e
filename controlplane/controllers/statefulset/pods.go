package statefulset

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"coracle/controlplane/controllers/pinning"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/revision"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

func (r *roster) podName(ordinal int) string { return r.set.Name + "-" + strconv.Itoa(ordinal) }

func (r *roster) identity(ordinal int) labels.Set {
	return labels.Set{appsv1.StatefulSetPodNameLabel: r.podName(ordinal), appsv1.PodIndexLabel: strconv.Itoa(ordinal)}
}

// createPods makes all the claims and then all the pods, so that each lot is written together.
func (r *roster) createPods(ordinals []int) {
	var pods []*corev1.Pod
	for _, ordinal := range ordinals {
		name := r.podName(ordinal)
		if view.Get[*corev1.Pod](r.Pass.View, r.set.Namespace, name) != nil {
			r.Plan.Record(r.failed("create", "Pod "+name, "a pod of that name exists and is not this StatefulSet's; delete it, or give it the selector's labels"))
		} else if r.ensureClaims(ordinal) {
			pods = append(pods, r.newPod(ordinal))
		}
	}
	for _, pod := range pods {
		r.writePod(plan.Create, pod)
	}
}

func (r *roster) newPod(ordinal int) *corev1.Pod {
	template, version := &r.set.Spec.Template, r.update
	if r.rolls() && ordinal < r.partition() {
		if held := revision.Template(r.current); held != nil {
			template, version = held, r.current
		}
	}
	pod := pinning.Pin(podset.New(r.set, template), r.set, version)
	pod.Name = r.podName(ordinal)
	pod.Labels = labels.Merge(pod.Labels, r.identity(ordinal))
	pod.Labels[appsv1.StatefulSetRevisionLabel] = version.Name
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, r.set.Spec.ServiceName
	var volumes []corev1.Volume
	for _, claim := range r.set.Spec.VolumeClaimTemplates {
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name })
		volumes = append(volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod.Name},
		}})
	}
	pod.Spec.Volumes = append(volumes, pod.Spec.Volumes...)
	return pod
}

// repair restores a pod's identity labels, and the claims that it waits for.
func (r *roster) repair(ordinal int) {
	pod := r.pods[ordinal]
	if pod.Spec.NodeName == "" {
		r.ensureClaims(ordinal)
	}
	if identity := r.identity(ordinal); !labels.SelectorFromValidatedSet(identity).Matches(labels.Set(pod.Labels)) {
		pod = pod.DeepCopy()
		pod.Labels = labels.Merge(pod.Labels, identity)
		r.writePod(plan.Update, pod)
	}
}

func (r *roster) recreateFinished(pod *corev1.Pod) {
	r.deletePod(pod)
	if pod.Status.Phase == corev1.PodFailed {
		r.Plan.Record(plan.Warning(r.set, "RecreatingFailedPod",
			fmt.Sprintf("StatefulSet %s/%s is recreating failed Pod %s", r.set.Namespace, r.set.Name, pod.Name)))
	}
}

func (r *roster) deletePod(pod *corev1.Pod) { r.writePod(plan.Delete, pod) }

func (r *roster) writePod(verb plan.Verb, pod *corev1.Pod) {
	r.write(verb, pod, "Pod "+pod.Name, "successful")
}

func (r *roster) write(verb plan.Verb, object view.Object, what, outcome string) {
	r.Plan.Add(plan.Write{
		Verb: verb, Object: object,
		Done:   plan.Normal(r.set, "Successful"+title(verb), fmt.Sprintf("%s %s in StatefulSet %s %s", verb, what, r.set.Name, outcome)),
		Failed: r.failed(verb, what, "{error}"),
	})
}

func (r *roster) failed(verb plan.Verb, what, cause string) *plan.Event {
	return plan.Warning(r.set, "Failed"+title(verb), fmt.Sprintf("%s %s in StatefulSet %s failed error: %s", verb, what, r.set.Name, cause))
}

func title(verb plan.Verb) string { return strings.ToUpper(string(verb[:1])) + string(verb[1:]) }
