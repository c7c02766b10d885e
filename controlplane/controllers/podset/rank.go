package podset

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/controllers/podstate"
)

// LeastNeededFirst returns the pods in the order in which to give them up: the
// least advanced, then the cheapest by their deletion cost, then those on the
// most crowded nodes, then the newest. Rollouts count on no available pod
// coming before an unavailable one.
func (j Judge) LeastNeededFirst(pods []*corev1.Pod) []*corev1.Pod {
	type ranked struct {
		pod                   *corev1.Pod
		progress, cost, crowd int
	}
	ranks := make([]ranked, len(pods))
	for i, pod := range pods {
		cost, _ := strconv.Atoi(pod.Annotations[corev1.PodDeletionCost]) // absent is zero
		ranks[i] = ranked{pod: pod, progress: j.progress(pod), cost: cost}
	}
	order := func(a, b ranked) int {
		return cmp.Or(
			cmp.Compare(a.progress, b.progress),
			cmp.Compare(a.cost, b.cost),
			cmp.Compare(b.crowd, a.crowd),
			b.pod.CreationTimestamp.Compare(a.pod.CreationTimestamp.Time),
			cmp.Compare(Restarts(b.pod), Restarts(a.pod)),
			cmp.Compare(a.pod.Name, b.pod.Name))
	}
	// A pod's crowd is the number of pods on its node that would outlast it, so
	// that taking any number from the front leaves the nodes level.
	slices.SortFunc(ranks, order)
	onNode := map[string]int{}
	for i := range slices.Backward(ranks) {
		node := ranks[i].pod.Spec.NodeName
		ranks[i].crowd = onNode[node]
		onNode[node]++
	}
	slices.SortFunc(ranks, order)
	sorted := make([]*corev1.Pod, len(ranks))
	for i, rank := range ranks {
		sorted[i] = rank.pod
	}
	return sorted
}

func (j Judge) progress(pod *corev1.Pod) int {
	switch {
	case pod.Spec.NodeName == "" || j.Stranded(pod):
		return 0
	case j.Available(pod):
		return 4
	case podstate.Ready(pod):
		return 3
	case pod.Status.Phase == corev1.PodRunning:
		return 2
	}
	return 1
}
