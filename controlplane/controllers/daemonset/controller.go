// Package daemonset keeps one pod of a DaemonSet on each node that it suits. Nodes
// that are not Ready are left out of its counts and its rollouts.
package daemonset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/controllers/revision"
	"coracle/controlplane/controllers/rollback"
	"coracle/controlplane/controllers/soak"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

const hashLabel = appsv1.DefaultDaemonSetUniqueLabelKey

// Controller plans for DaemonSets.
func Controller() plan.Controller { return soak.Controller("daemonset-controller", planSet) }

// fleet is one pass over a DaemonSet.
type fleet struct {
	podset.Judge
	set      *appsv1.DaemonSet
	template *corev1.PodTemplateSpec
	latest   *appsv1.ControllerRevision
	// What the pass has decided: nodes that get a pod, and pods that go.
	create []string
	remove []*corev1.Pod
}

// post is a node, and what the DaemonSet has on it.
type post struct {
	node  string
	ready bool
	fit
	// updated and outdated are the best active pod of each sort.
	updated, outdated *corev1.Pod
	// leaving says that a deleted or finished pod is still there, and failed that it is finished.
	leaving, failed bool
}

func planSet(pass plan.Pass, set *appsv1.DaemonSet) (p plan.Plan) {
	pods, history := revision.Open(&p, pass.View, revision.Workload{
		Owner: set, Selector: set.Spec.Selector, Template: &set.Spec.Template, Collisions: set.Status.CollisionCount, HashLabel: hashLabel,
	}, func(view.Object) bool { return true })
	if history == nil {
		return p
	}
	f := &fleet{
		Judge: podset.Judge{Pass: pass, Plan: &p, MinReadySeconds: set.Spec.MinReadySeconds},
		set:   set, template: daemonTemplate(set), latest: history.Latest,
	}
	posts := f.survey(pods)
	status := f.status(posts)
	if set.DeletionTimestamp == nil {
		updated := revision.PodsOf(f.latest, pods)
		if rollback.OfSet(f.Judge, set, history, updated) {
			return p
		}
		want := status.DesiredNumberScheduled
		whole := want > 0 && min(status.UpdatedNumberScheduled, status.NumberAvailable) == want
		rollback.NoteWhole(f.Judge, set, f.latest.Revision, &history.Notes, whole, updated)
		history.Save(&p)
		f.staff(posts)
		f.write()
		history.Prune(&p, set.Spec.RevisionHistoryLimit, func(old *appsv1.ControllerRevision) bool {
			return len(revision.PodsOf(old, pods)) > 0
		})
	}
	status.CollisionCount = history.Collisions
	if !equality.Semantic.DeepEqual(status, set.Status) {
		changed := set.DeepCopy()
		changed.Status = status
		ownership.Report(&p, pass, changed)
	}
	return p
}

// survey returns a post for each node, and condemns the pods that have no place in one.
func (f *fleet) survey(pods []*corev1.Pod) []*post {
	var posts []*post
	byNode := map[string]*post{}
	fits := fitter(f.template)
	for _, node := range view.All[*corev1.Node](f.Pass.View) {
		byNode[node.Name] = &post{node: node.Name, ready: podstate.NodeReady(node), fit: fits(node)}
		posts = append(posts, byNode[node.Name])
	}
	for _, pod := range slices.Backward(f.LeastNeededFirst(pods)) {
		at := byNode[nodeOf(pod)]
		if !podstate.Active(pod) {
			f.clear(pod, at)
			continue
		}
		if at == nil || !f.seat(pod, at) || !at.mayStay {
			f.remove = append(f.remove, pod)
		}
	}
	return posts
}

// seat reports whether the post had room for the pod.
func (f *fleet) seat(pod *corev1.Pod, at *post) bool {
	seat := &at.outdated
	if revision.Made(f.latest, pod) {
		seat = &at.updated
	}
	if *seat != nil {
		return false
	}
	*seat = pod
	return true
}

// clear deals with a pod that is finished or deleted.
func (f *fleet) clear(pod *corev1.Pod, at *post) {
	if at != nil {
		at.leaving, at.failed = true, at.failed || podstate.Finished(pod)
	}
	if !f.Spent(pod) {
		return
	}
	f.remove = append(f.remove, pod)
	if pod.Status.Phase == corev1.PodFailed {
		f.Plan.Record(plan.Warning(f.set, "FailedDaemonPod",
			"Found failed daemon pod "+pod.Namespace+"/"+pod.Name+" on node "+nodeOf(pod)+", will try to kill it"))
	}
}

func (f *fleet) write() {
	batch := podset.Batch(f.Pass)
	for _, pod := range f.remove[:min(len(f.remove), batch)] {
		f.Plan.Add(podset.Delete(f.set, pod))
	}
	for _, node := range f.create[:min(len(f.create), batch)] {
		f.Plan.Add(podset.Create(f.set, f.newPod(node)))
	}
}

func (f *fleet) status(posts []*post) appsv1.DaemonSetStatus {
	status := appsv1.DaemonSetStatus{ObservedGeneration: f.set.Generation, Conditions: slices.Clone(f.set.Status.Conditions)}
	for _, at := range posts {
		// During a surge the old pod speaks for the node, so that the rollout ends only when it has gone.
		pod := at.outdated
		if pod == nil {
			pod = at.updated
		}
		if at.counts() {
			status.DesiredNumberScheduled++
		}
		if pod == nil || !at.ready {
			continue
		}
		if !at.mayStart {
			status.NumberMisscheduled++
			continue
		}
		status.CurrentNumberScheduled++
		if pod == at.updated {
			status.UpdatedNumberScheduled++
		}
		if podstate.Ready(pod) {
			status.NumberReady++
		}
		if f.Available(pod) {
			status.NumberAvailable++
		}
	}
	status.NumberUnavailable = status.DesiredNumberScheduled - status.NumberAvailable
	return status
}

func (at *post) counts() bool { return at.ready && at.mayStart }
