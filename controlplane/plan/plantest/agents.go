package plantest

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// A pod's image says what it does. With any other, it is Ready once it has started.
const (
	// NeverReady runs, but is never Ready.
	NeverReady = "never-ready"
	// Crashes is Ready for 300 ms, twice, and then no more.
	Crashes = "crashes"
	// CrashesLate is Ready for 6 s, and then keeps crashing. Sickens then stays up, but unready.
	CrashesLate, Sickens = "crashes-late", "sickens"
	// Succeeds and Fails exit with 0 and with ExitCode.
	Succeeds, Fails = "succeeds", "fails"
	// FailsOddIndexes is Fails for an odd completion index, and else Succeeds.
	FailsOddIndexes = "fails-odd-indexes"
	// ExitCode is what a pod that fails exits with.
	ExitCode = 42
)

// beat is how long a pod takes over each change of state.
const beat = 300 * time.Millisecond

// lateBeat is when the images that fail late do so.
const lateBeat = 21

// WithAgents returns a seeded cluster in which pods are placed on node1, node2
// and node3, and there do what their images say.
func WithAgents(t T, seed uint64, controllers ...plan.Controller) *Cluster {
	c := New(t, controllers...)
	c.Random = rand.New(rand.NewPCG(seed, 0))
	c.start(c.agents())
	for _, name := range []string{"node1", "node2", "node3"} {
		c.Node(name)
	}
	return c
}

// SetNodeReady makes a node silent with Unknown, and brings it back with True.
func (c *Cluster) SetNodeReady(name string, status corev1.ConditionStatus) {
	node := Get[*corev1.Node](c, name).DeepCopy()
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(c.Now)}}
	c.write(plan.Write{Verb: plan.UpdateStatus, Object: node})
}

// agents plays the scheduler and the agents.
func (c *Cluster) agents() plan.Controller {
	started, stopping := map[types.UID]time.Time{}, map[types.UID]time.Time{}
	// beats counts those that have passed since a pod was first asked about, plus a little at random.
	beats := func(p *plan.Plan, since map[types.UID]time.Time, pod *corev1.Pod) int {
		if since[pod.UID].IsZero() {
			since[pod.UID] = c.Now.Add(time.Duration(c.Random.IntN(4)) * beat / 6)
		}
		n := max(0, c.Now.Sub(since[pod.UID])/beat)
		if image := pod.Spec.Containers[0].Image; n < 4 || n < lateBeat && (image == CrashesLate || image == Sickens) {
			p.RecheckAt(since[pod.UID].Add((n + 1) * beat))
		}
		return int(n)
	}
	return plan.For("agents", func(pass plan.Pass, pod *corev1.Pod) (p plan.Plan) {
		next, node := pod.DeepCopy(), view.Get[*corev1.Node](pass.View, "", pod.Spec.NodeName)
		switch grace := pod.DeletionGracePeriodSeconds; {
		case grace != nil && *grace == 0:
		case pod.Spec.NodeName == "":
			if next.Spec.NodeName = emptiestNode(pass.View, pod); next.Spec.NodeName != "" {
				p.Do(plan.Bind, next)
			}
		case node == nil || !podstate.NodeReady(node):
			delete(started, pod.UID)
			c.setReady(next, false)
		case grace != nil:
			if beats(&p, stopping, pod) > 0 {
				p.Add(plan.Write{Verb: plan.Delete, Object: pod, Options: *metav1.NewDeleteOptions(0)})
			}
		case !podstate.Finished(pod):
			c.act(next, beats(&p, started, pod))
		}
		if !equality.Semantic.DeepEqual(next.Status, pod.Status) {
			p.Do(plan.UpdateStatus, next)
		}
		return p
	})
}

func emptiestNode(r *view.Reader, pod *corev1.Pod) string {
	nodes := slices.DeleteFunc(view.All[*corev1.Node](r), func(node *corev1.Node) bool {
		suits, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
		return !suits || !podstate.NodeReady(node)
	})
	if len(nodes) == 0 {
		return ""
	}
	return slices.MinFunc(nodes, func(a, b *corev1.Node) int { return len(r.PodsOn(a.Name)) - len(r.PodsOn(b.Name)) }).Name
}

// act gives a pod the status that its image has after so many beats.
func (c *Cluster) act(pod *corev1.Pod, beats int) {
	if beats == 0 {
		return
	}
	image, container := pod.Spec.Containers[0].Image, corev1.ContainerStatus{Name: pod.Spec.Containers[0].Name}
	if image == FailsOddIndexes {
		index, _ := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
		image = []string{Succeeds, Fails}[index%2]
	}
	pod.Status.Phase = corev1.PodRunning
	ready := image != NeverReady
	switch {
	case image == Crashes:
		ready, container.RestartCount = beats < 3, int32(min(beats-1, 2))
	case image == CrashesLate || image == Sickens:
		ready = beats < lateBeat
	case beats > 1 && (image == Succeeds || image == Fails):
		ready, pod.Status.Phase = false, corev1.PodSucceeded
		container.State.Terminated = &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(c.Now)}
		if image == Fails {
			pod.Status.Phase, container.State.Terminated.ExitCode = corev1.PodFailed, ExitCode
		}
	}
	if !ready && (image == Crashes || image == CrashesLate) {
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{container}
	c.setReady(pod, ready)
}

func (c *Cluster) setReady(pod *corev1.Pod, ready bool) {
	if ready == podstate.Ready(pod) {
		return
	}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(c.Now)}}
	if ready {
		pod.Status.Conditions[0].Status = corev1.ConditionTrue
	}
}
