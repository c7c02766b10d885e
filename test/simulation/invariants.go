package simulation

import (
	"cmp"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

// witness is what the invariants need to know of the past. They are checked at
// each step that could break them, against the store and the machines, never the view.
type witness struct {
	pods map[types.UID]*corev1.Pod
	sets map[types.UID]*appsv1.ReplicaSet
	// written maps a claim's name to the volume that holds its data, until the user deletes the claim.
	written map[string]string
	// cleared holds, by workload and image, when a canary may be followed by more pods.
	cleared map[string]time.Time
	changes int
	// disturbed says that pods may have been lost to faults; blinded, that the server
	// may have had old news of them; and crashing, that an image has crashed at start.
	disturbed, blinded, crashing bool
}

func (w *world) observe(author string, before, after view.Object) {
	w.changes++
	if w.Trace != nil {
		w.log("  %s: %s", author, describeChange(before, after))
	}
	switch object := cmp.Or(after, before).(type) {
	case *corev1.Pod:
		if w.pods[object.UID] = object; after == nil {
			delete(w.pods, object.UID)
		}
		if old, _ := before.(*corev1.Pod); old == nil || old.Spec.NodeName != object.Spec.NodeName {
			w.checkRoom(object.Spec.NodeName)
		}
		if before == nil {
			w.checkCanaryPod(object)
		}
		if author == "replicaset-controller" {
			w.checkRollout(before, after)
		}
	case *appsv1.ReplicaSet:
		w.checkSizes(object, after != nil)
		if *object.Spec.Replicas > 1 {
			w.checkCanary(w.workloadOf(object), object.Spec.Template.Spec.Containers[0].Image)
		}
	case *appsv1.Deployment, *appsv1.StatefulSet, *appsv1.DaemonSet:
		w.checkRollback(author, object)
	case *corev1.PersistentVolumeClaim:
		if after == nil || object.DeletionTimestamp != nil {
			w.witnessClaimDeletion(author, object, before)
		}
	}
}

// checkRoom: no node is overcommitted.
func (w *world) checkRoom(node string) {
	var requested int64
	for _, pod := range w.pods {
		if node != "" && pod.Spec.NodeName == node && !podstate.Finished(pod) {
			requested += pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		}
	}
	if requested > nodeRoom.Cpu().MilliValue() {
		w.Fatalf("overcommitted: the pods on %s request %dm", node, requested)
	}
}

// checkSizes: whatever the faults, a Deployment's ReplicaSets stay within its surge.
func (w *world) checkSizes(set *appsv1.ReplicaSet, exists bool) {
	if w.sets[set.UID] = set; !exists {
		delete(w.sets, set.UID)
	}
	load, total := w.workloadOf(set), int32(0)
	for _, other := range w.sets {
		if w.workloadOf(other) == load {
			total += *other.Spec.Replicas
		}
	}
	if total > load.ceiling {
		w.Fatalf("rollout bounds: the ReplicaSets of %s want %d pods, above %d", load.name, total, load.ceiling)
	}
}

// checkRollout: unless faults have taken pods, a rollout keeps its bounds on real, serving ones.
func (w *world) checkRollout(before, after view.Object) {
	load := w.workloadOf(cmp.Or(after, before))
	if load.kind != rolling || w.disturbed || w.blinded && w.crashing {
		return
	}
	var active, serving int32
	for _, pod := range w.pods {
		if w.workloadOf(pod) == load && podstate.Active(pod) {
			if active++; podstate.Ready(pod) && w.serves(pod) {
				serving++
			}
		}
	}
	if plantest.Born(before, after) != nil && active > load.ceiling {
		w.Fatalf("rollout bounds: %s has %d pods, above %d", load.name, active, load.ceiling)
	}
	if gone := plantest.Condemned(before, after); gone != nil && podstate.Ready(gone) && w.serves(gone) && serving < load.floor {
		w.Fatalf("rollout bounds: %s is down to %d serving pods, below %d", load.name, serving, load.floor)
	}
}

func (w *world) nodeNamed(name string) *node {
	for _, n := range w.nodes {
		if n.name == name {
			return n
		}
	}
	return nil
}

// serves reports whether the pod would in fact answer a request.
func (w *world) serves(pod *corev1.Pod) bool {
	n := w.nodeNamed(pod.Spec.NodeName)
	return n != nil && n.networked(n.sandboxes[pod.UID]) && works(pod.Spec.Containers[0].Image)
}

// networked reports whether a sandbox, which may be nil, runs and can send packets.
func (n *node) networked(box *sandbox) bool {
	return box != nil && box.live() != nil && box.ip != "" && (box.gate == nil || n.localTime().Before(box.gate.shutsAt))
}

// checkIdentity: one network per identity. A StatefulSet's pod has its name, and
// two versions of a Recreate Deployment count as one identity, as do,
// behind the fence, more pods than it has replicas.
func (w *world) checkIdentity(n *node, box *sandbox) {
	load := w.workloadOf(box.pod)
	if load == nil || !n.networked(box) {
		return
	}
	fenced, _ := load.failover()
	copies := int32(1)
	for _, elsewhere := range w.nodes {
		for _, other := range sorted(elsewhere.sandboxes) {
			if other == box || w.workloadOf(other.pod) != load || !elsewhere.networked(other) {
				continue
			}
			if copies++; fenced && copies > load.ceiling && load.kind == recreate ||
				load.kind == stateful && other.pod.Name == box.pod.Name ||
				load.kind == recreate && other.pod.Spec.Containers[0].Image != box.pod.Spec.Containers[0].Image {
				w.Fatalf("two networks for one identity: %s on %s and %s on %s", box.pod.Name, n.name, other.pod.Name, elsewhere.name)
			}
		}
	}
}

// witnessStart checks that a container finds the data that its claim's last one left.
func (w *world) witnessStart(n *node, box *sandbox, volume *corev1.PersistentVolume) {
	w.checkIdentity(n, box)
	w.witnessCanary(box.pod)
	if volume == nil {
		return
	}
	claim := volume.Spec.ClaimRef
	if stored := plantest.Get[*corev1.PersistentVolumeClaim](w.Cluster, claim.Name); stored == nil || stored.UID != claim.UID || stored.DeletionTimestamp != nil {
		return
	}
	if holder := w.written[claim.Name]; holder != "" && (holder != volume.Name || !n.folders[holder]) {
		w.Fatalf("volume lost: %s started on %s with an empty folder in place of %s", box.pod.Name, n.name, holder)
	}
	w.written[claim.Name], n.folders[volume.Name] = volume.Name, true
}

func (w *world) witnessClaimDeletion(author string, claim *corev1.PersistentVolumeClaim, before view.Object) {
	if author != "" && before.GetDeletionTimestamp() == nil {
		if _, newVolume := w.workloadOf(claim).failover(); !newVolume {
			w.Fatalf("volume lost: %s deleted the claim %s", author, claim.Name)
		}
		w.written["the claim left behind with "+claim.Spec.VolumeName] = w.written[claim.Name]
	}
	delete(w.written, claim.Name)
}

// witnessRemoval: a folder goes only when its data has been given up.
func (w *world) witnessRemoval(n *node, volume string) {
	for claim, holder := range w.written {
		if holder == volume {
			w.Fatalf("volume lost: %s removed the folder of %s", n.name, claim)
		}
	}
}

func describeChange(before, after view.Object) string {
	object := cmp.Or(after, before)
	line := view.KeyOf(object).Kind + " " + object.GetName()
	switch object := after.(type) {
	case nil:
		return line + " is gone"
	case *corev1.Pod:
		line += fmt.Sprintf(" (%s) on %q %s ready=%t", object.UID, object.Spec.NodeName, object.Status.Phase, podstate.Ready(object))
	case *corev1.Node:
		line += fmt.Sprintf(" ready=%t, %d taints", podstate.NodeReady(object), len(object.Spec.Taints))
	case *appsv1.ReplicaSet:
		line += fmt.Sprintf(" %s %d/%d", object.Spec.Template.Spec.Containers[0].Image, object.Status.AvailableReplicas, *object.Spec.Replicas)
	case *corev1.PersistentVolumeClaim:
		line += fmt.Sprintf(" %s %s", object.Status.Phase, object.Spec.VolumeName)
	}
	if object.GetDeletionTimestamp() != nil {
		line += " deleted"
	}
	return line
}
