package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan/plantest"
	"coracle/internal/localvolume"
)

// patience outlasts an eviction and the longest back-off after it.
const patience = 15 * time.Minute

// converge waits until all is as wanted and nothing is written any more, and
// then checks that no controller has missed a wake-up.
func (w *world) converge() {
	w.log("converge")
	began := w.Now
	for pause := 500 * time.Millisecond; ; pause = min(2*pause, 20*time.Second) {
		changes := w.changes
		w.resume()
		w.wait(pause)
		problem := w.problem()
		if problem == "" && w.changes == changes {
			w.Settle()
			return
		}
		if w.Now.Sub(began) > patience {
			w.Fatalf("no convergence: %s", cmp.Or(problem, "the writes never end"))
		}
	}
}

// problem says what is not yet as it should be.
func (w *world) problem() string {
	for _, n := range w.nodes {
		if ready := podstate.NodeReady(plantest.Get[*corev1.Node](w.Cluster, n.name)); ready != n.reachable() {
			return fmt.Sprintf("%s has ready=%t", n.name, ready)
		}
		if leftover := n.leftover(); n.reachable() && leftover != "" {
			return n.name + " still has " + leftover
		}
	}
	for _, load := range w.workloads {
		if problem := w.problemWith(load); problem != "" && !w.mayWait(load) {
			return load.name + " " + problem
		}
	}
	return ""
}

func (n *node) leftover() string {
	for _, box := range sorted(n.sandboxes) {
		if n.pods[box.pod.UID] == nil {
			return "the pod " + box.pod.Name
		}
	}
	for _, pod := range sorted(n.pods) {
		if pod.Spec.NodeName == n.name && pod.DeletionTimestamp != nil {
			return "the deleted pod " + pod.Name
		}
	}
	for volume := range n.folders {
		if stored := plantest.Get[*corev1.PersistentVolume](n.Cluster, volume); stored == nil || stored.DeletionTimestamp != nil {
			return "the folder of a deleted volume"
		}
	}
	return ""
}

// mayWait reports whether the workload has a right to wait for a node that is out of reach.
func (w *world) mayWait(load *workload) bool {
	lost := func(node string) bool { return node != "" && !w.nodeNamed(node).reachable() }
	fenced, newVolume := load.failover()
	for _, pod := range w.pods {
		if !fenced && (load.kind == stateful || load.kind == recreate) &&
			w.workloadOf(pod) == load && lost(pod.Spec.NodeName) && !outOfService(w, w.nodeNamed(pod.Spec.NodeName)) {
			return true
		}
	}
	return load.volumes && !newVolume && slices.ContainsFunc(plantest.All[*corev1.PersistentVolume](w.Cluster), func(volume *corev1.PersistentVolume) bool {
		return lost(volume.Annotations[localvolume.NodeAnnotation])
	})
}

func (w *world) problemWith(load *workload) string {
	if !works(load.image) {
		return "has not rolled back from " + load.image
	}
	want, reported := load.replicas, w.reportedSize(load)
	if load.kind == daemon {
		want = int32(len(slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return !n.reachable() })))
	}
	if reported != want {
		return fmt.Sprintf("reports %d of %d pods", reported, want)
	}
	if load.kind == job {
		return ""
	}
	var addresses []string
	for _, pod := range sorted(w.pods) {
		n := w.nodeNamed(pod.Spec.NodeName)
		if w.workloadOf(pod) != load || !podstate.Active(pod) || n != nil && !n.reachable() {
			continue
		}
		if !w.serves(pod) || pod.Spec.Containers[0].Image != load.image {
			return "has the unfit pod " + pod.Name
		}
		addresses = append(addresses, n.sandboxes[pod.UID].ip)
	}
	if slices.Sort(addresses); len(addresses) != int(want) {
		return fmt.Sprintf("runs %d of %d pods", len(addresses), want)
	}
	for _, n := range w.nodes {
		if routed := n.routes(load.name); n.reachable() && !slices.Equal(routed, addresses) {
			return fmt.Sprintf("is at %v, but %s routes to %v", addresses, n.name, routed)
		}
		if n.reachable() && slices.ContainsFunc(n.dropped, func(ip string) bool { return slices.Contains(addresses, ip) }) {
			return fmt.Sprintf("is at %v, but %s drops %v", addresses, n.name, n.dropped)
		}
	}
	return ""
}

func (n *node) routes(service string) (addresses []string) {
	for _, endpoint := range n.services[service].GetEndpoints() {
		if !endpoint.GetTerminating() {
			addresses = append(addresses, endpoint.GetIp())
		}
	}
	return addresses
}

// reportedSize is the number that the workload's status agrees on, as `rollout status` wants, or -1.
func (w *world) reportedSize(load *workload) int32 {
	var counts []int32
	switch load.kind {
	case rolling, recreate:
		status := plantest.Get[*appsv1.Deployment](w.Cluster, load.name).Status
		counts = []int32{status.Replicas, status.UpdatedReplicas, status.AvailableReplicas}
	case stateful:
		status := plantest.Get[*appsv1.StatefulSet](w.Cluster, load.name).Status
		counts = []int32{status.Replicas, status.UpdatedReplicas, status.AvailableReplicas}
	case daemon:
		status := plantest.Get[*appsv1.DaemonSet](w.Cluster, load.name).Status
		counts = []int32{status.DesiredNumberScheduled, status.UpdatedNumberScheduled, status.NumberAvailable}
	case job:
		status := plantest.Get[*batchv1.Job](w.Cluster, load.name).Status
		// As in Kubernetes, a Job is not Complete until its evicted pods are known to have stopped.
		stuck := ptr.Deref(status.Terminating, 0) > 0 && slices.ContainsFunc(w.nodes, func(n *node) bool { return !n.reachable() })
		if counts = []int32{status.Succeeded}; status.CompletionTime == nil && !stuck {
			return -1
		}
	}
	if slices.Min(counts) != slices.Max(counts) {
		return -1
	}
	return counts[0]
}
