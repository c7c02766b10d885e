package job

import (
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/plan"
)

const indexVariable = "JOB_COMPLETION_INDEX"

// staff creates the pods that the Job lacks, and returns those that it has too
// many of. They are released before they are deleted, so they count as no failure.
func (r *run) staff() (doomed []*corev1.Pod) {
	want, taken := r.wanted(), sets.New[int]()
	var kept []*corev1.Pod
	for _, pod := range slices.Backward(r.LeastNeededFirst(r.active)) {
		if index := r.indexOf(pod); len(kept) < want && (!r.indexed() || r.open(index) && !taken.Has(index)) {
			kept = append(kept, pod)
			taken.Insert(index)
		} else if len(doomed) < podset.Batch(r.Pass) {
			doomed = append(doomed, pod)
			if tracked(pod) {
				r.released = append(r.released, pod)
			}
		}
	}
	if len(doomed) > 0 {
		return doomed
	}
	for _, pod := range kept {
		if !tracked(pod) { // adopted, or released for a deletion that never came
			pod = pod.DeepCopy()
			pod.Finalizers = append(pod.Finalizers, batchv1.JobTrackingFinalizer)
			r.Plan.Do(plan.Update, pod)
		}
	}
	missing := want - len(kept)
	if r.awaitsTerminating() {
		missing -= len(r.terminating)
		for _, pod := range r.terminating {
			taken.Insert(r.indexOf(pod))
		}
	}
	switch missing = min(missing, podset.Batch(r.Pass)); {
	case missing <= 0 || r.job.Spec.BackoffLimitPerIndex == nil && !r.Reached(r.retryAt()):
	case r.indexed():
		r.createIndexed(missing, taken)
	default:
		for range missing {
			r.Plan.Add(podset.Create(r.job, r.newPod()))
		}
	}
	return nil
}

// wanted returns how many pods should be active.
func (r *run) wanted() int {
	parallelism, completions := int(ptr.Deref(r.job.Spec.Parallelism, 1)), r.job.Spec.Completions
	switch {
	case r.suspended():
		return 0
	case completions != nil:
		return min(parallelism, int(*completions-r.successes())-r.failed.count())
	case r.successes() > 0:
		return min(parallelism, len(r.active))
	}
	return parallelism
}

func (r *run) newPod() *corev1.Pod {
	pod := podset.New(r.job, &r.job.Spec.Template)
	if !tracked(pod) {
		pod.Finalizers = append(pod.Finalizers, batchv1.JobTrackingFinalizer)
	}
	return pod
}

// createIndexed starts the lowest indexes that are open, not taken and not backing off.
func (r *run) createIndexed(count int, taken sets.Set[int]) {
	latest := r.latestAttempts()
	for index := r.succeeded.nextOutside(0); count > 0 && index < int(*r.job.Spec.Completions); index = r.succeeded.nextOutside(index + 1) {
		if taken.Has(index) || r.failed.has(index) {
			continue
		}
		var next attempt
		if last := latest[index]; last != nil {
			if next = r.attemptAfter(last); failedByItself(last) && !r.Reached(backOff(endOf(last), next.total())) {
				continue
			}
		}
		r.Plan.Add(podset.Create(r.job, r.newIndexedPod(strconv.Itoa(index), next)))
		count--
	}
}

func (r *run) newIndexedPod(index string, next attempt) *corev1.Pod {
	pod, name := r.newPod(), r.job.Name
	// The server shortens a long prefix from the end, where the index is.
	pod.GenerateName = strings.TrimRight(name[:min(len(name), names.MaxGeneratedNameLength-len(index)-2)], ".") + "-" + index + "-"
	pod.Spec.Hostname = name + "-" + index
	metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, index)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, index)
	if r.job.Spec.BackoffLimitPerIndex != nil {
		pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = strconv.Itoa(next.failures)
	}
	if next.ignored > 0 {
		pod.Annotations[batchv1.JobIndexIgnoredFailureCountAnnotation] = strconv.Itoa(next.ignored)
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			if env := &containers[i].Env; !slices.ContainsFunc(*env, func(v corev1.EnvVar) bool { return v.Name == indexVariable }) {
				*env = append(*env, corev1.EnvVar{Name: indexVariable, ValueFrom: &corev1.EnvVarSource{
					FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['" + batchv1.JobCompletionIndexAnnotation + "']"},
				}})
			}
		}
	}
	return pod
}

// indexOf returns a pod's completion index, or -1.
func (r *run) indexOf(pod *corev1.Pod) int {
	if !r.indexed() {
		return -1
	}
	index, err := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
	if err != nil {
		return -1
	}
	return index
}
