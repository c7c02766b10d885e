package simulation

import (
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/annotations"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

// A canary is one pod of three, which waits or pauses.
const (
	canaryWait                   = 3 * time.Second
	waitingCanary, pausingCanary = "30%,3s", "30%,pause,60%,1s"
	firstImage                   = "v0"
)

// guard gives some workloads a canary, an automatic rollback, or both.
func (w *world) guard(load *workload) {
	if (load.kind == rolling || load.kind == stateful) && w.chance(25) {
		load.replicas, load.annotations[annotations.CanaryKey] = 3, waitingCanary
		if load.kind == rolling && w.chance(50) {
			load.annotations[annotations.CanaryKey] = pausingCanary
		}
	}
	if load.kind != job && w.chance(25) {
		load.annotations[annotations.RollbackKey] = "auto"
	}
}

func (load *workload) canary() string { return load.annotations[annotations.CanaryKey] }

func (load *workload) rollsBack() bool { return load.annotations[annotations.RollbackKey] != "" }

// newImage returns one that works. A canary's is always new, because a return to an old one skips the steps.
func (w *world) newImage(load *workload) string {
	if load.canary() != "" {
		return fmt.Sprint("v", w.changes, "-", w.Random.Uint32())
	}
	return pick(w, firstImage, "v1", "v2")
}

// resume is `kubectl rollout resume`, for every Deployment that is paused.
func (w *world) resume() {
	for _, load := range w.workloads {
		if load.canary() != pausingCanary || !w.server.running() || !plantest.Get[*appsv1.Deployment](w.Cluster, load.name).Spec.Paused {
			continue
		}
		w.log("resume %s", load.name)
		w.cleared[load.name+load.image] = w.Now
		plantest.Edit(w.Cluster, load.name, func(d *appsv1.Deployment) { d.Spec.Paused = false })
	}
}

// witnessCanary notes the soonest that an image's wait can be over.
func (w *world) witnessCanary(pod *corev1.Pod) {
	load, image := w.workloadOf(pod), pod.Spec.Containers[0].Image
	if load != nil && load.canary() == waitingCanary && works(image) && w.cleared[load.name+image].IsZero() {
		w.cleared[load.name+image] = w.Now.Add(canaryWait)
	}
}

// checkCanary is called when an image gets more than the canary's share: whatever the faults, its first steps must be over.
func (w *world) checkCanary(load *workload, image string) {
	if load.canary() == "" || image == firstImage || image == plantest.Crashes && w.blinded {
		return
	}
	if at := w.cleared[load.name+image]; at.IsZero() || w.Now.Before(at) {
		w.Fatalf("canary: %s gave %s more than its share before the step was over", load.name, image)
	}
}

func (w *world) checkCanaryPod(pod *corev1.Pod) {
	if load := w.workloadOf(pod); load != nil && load.kind == stateful && !strings.HasSuffix(pod.Name, "-2") {
		w.checkCanary(load, pod.Spec.Containers[0].Image)
	}
}

// checkRollback: a controller changes a template only if asked, once, for cause, and to an image that works.
func (w *world) checkRollback(author string, object view.Object) {
	load, image := w.workloadNamed(object.GetName()), annotations.TemplateOf(object).Spec.Containers[0].Image
	switch {
	case author == "":
		load.rolledBack = false
		return
	case image == load.image:
		return
	case !load.rollsBack() || load.rolledBack:
		w.Fatalf("rollback: %s went from %s to %s unasked, or a second time", load.name, load.image, image)
	case !works(image) && !w.blinded:
		w.Fatalf("rollback: %s went back to %s", load.name, image)
	case works(load.image) && !w.disturbed && !w.blinded:
		w.Fatalf("rollback: %s left %s for no cause", load.name, load.image)
	}
	w.log("%s rolled back to %s", load.name, image)
	load.image, load.rolledBack = image, true
}
