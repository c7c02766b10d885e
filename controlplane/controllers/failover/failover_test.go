package failover_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/controllers/eviction"
	"coracle/controlplane/controllers/failover"
	"coracle/controlplane/controllers/volumes"
	"coracle/controlplane/fence/ledger"
	. "coracle/controlplane/plan/plantest"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
	"coracle/proto"
)

const gated = `metadata: {labels: {fence.coracle/gated: "true"}}`

var nodes = []string{"node1", "node2", "node3"}

// world has no workload controller, so that each test makes the pods itself.
type world struct {
	*Cluster
	t    *testing.T
	term ledger.Term
}

// newWorld has web-0, whose UID is "old", let in on node1 under a lease that has just begun.
func newWorld(t *testing.T, setting string, layers ...string) *world {
	term := ledger.NewTerm(New(t).Now, 3*time.Second, "")
	w := &world{New(t, slices.Concat(failover.Controllers(term), eviction.Controllers(), volumes.Controllers())...), t, term}
	Put[*corev1.Namespace](w.Cluster, Namespace)
	for _, node := range nodes {
		w.Node(node)
	}
	w.ask(setting)
	w.replica("old", "node1", layers...)
	w.Advance(time.Minute)
	w.obey(nodes...)
	w.lease("node1", w.orders("node1").GetEpoch())
	return w
}

func (w *world) ask(setting string) {
	Put[*appsv1.StatefulSet](w.Cluster, "web", fmt.Sprintf(`metadata: {annotations: {coracle/failover: %q}}`, setting))
}

func (w *world) replica(uid, node string, layers ...string) {
	w.Pod("web-0", node, append(layers, OwnedBy("apps/v1", "StatefulSet", "web"), "metadata: {uid: "+uid+"}", "status: {podIP: 10.244.1.5}")...)
}

func (w *world) orders(node string) (orders *proto.Orders) {
	w.Settle()
	w.View.Read(func(r *view.Reader) { orders = w.term.Orders(r, node) })
	return orders
}

func (w *world) hear(node string, request *proto.FenceRequest) {
	var notes []view.Object
	w.View.Read(func(r *view.Reader) { notes = ledger.Notes(r, node, request, w.Now) })
	w.View.Put(notes...)
}

// obey has the nodes confirm their orders until those stand still.
func (w *world) obey(nodes ...string) {
	for last := "none"; last != w.orders("").GetVersion(); {
		last = w.orders("").GetVersion()
		for _, node := range nodes {
			w.hear(node, &proto.FenceRequest{Kind: &proto.FenceRequest_Obeyed{Obeyed: last}})
		}
	}
}

func (w *world) lease(node string, epoch uint64) (verdict proto.Verdict) {
	ask := &proto.Ask{Epoch: epoch, LeaseMs: 5000}
	w.hear(node, &proto.FenceRequest{Kind: &proto.FenceRequest_Ask{Ask: ask}})
	w.View.Read(func(r *view.Reader) { verdict = w.term.Judge(r, node, ask, w.Now) })
	return verdict
}

// lose takes the three seconds that a node needs to be lost.
func (w *world) lose(nodes ...string) {
	since := metav1.NewTime(w.Now.Add(1500 * time.Millisecond))
	w.Advance(3 * time.Second)
	for _, node := range nodes {
		w.View.Put(&reports.Silence{ObjectMeta: metav1.ObjectMeta{Name: node, CreationTimestamp: since}, Lost: true})
		w.SetNodeReady(node, corev1.ConditionUnknown)
	}
}

func (w *world) regain(node string) {
	w.View.Remove(view.KeyFor[*reports.Silence]("", node))
	w.SetNodeReady(node, corev1.ConditionTrue)
}

func (w *world) expect(when string, uid types.UID, want ledger.State) {
	w.t.Helper()
	w.Settle()
	w.View.Read(func(r *view.Reader) { Expect(w.t, string(uid)+" "+when, ledger.Read(r).Find(uid).State, want) })
}

func (w *world) forceDelete() { Delete[*corev1.Pod](w.Cluster, "web-0", *metav1.NewDeleteOptions(0)) }

func TestAClusterThatDoesNotAskPaysNothing(t *testing.T) {
	w := newWorld(t, "")
	w.lose("node1")
	w.Advance(time.Minute)
	Expect(t, "ledgers", len(All[*corev1.ConfigMap](w.Cluster)), 0)
	Expect(t, "pods", Names[*corev1.Pod](w.Cluster), []string{"web-0"})
}

func TestTheStepsOfAFailover(t *testing.T) {
	w := newWorld(t, "fence", gated)
	epoch := w.orders("node1").GetEpoch()
	Expect(t, "a live epoch's lease", w.lease("node1", epoch), proto.Verdict_VERDICT_GRANTED)
	w.lose("node1")
	Expect(t, "a lost node's epoch", w.orders("node1").GetEpoch(), 0)
	w.Advance(3*time.Second - time.Millisecond)
	w.expect("within the margin", "old", ledger.Held)
	w.Advance(time.Millisecond)
	Expect(t, "pods", Names[*corev1.Pod](w.Cluster), nil)
	Expect(t, "drops", w.orders("node3").GetDropped(), []string{"10.244.1.5"})

	w.replica("new", "node2", gated)
	w.obey("node2")
	w.expect("while node3 still takes the old pod's packets", "new", "")
	w.obey("node2", "node3")
	w.expect("once no node does", "new", ledger.Held)

	w.regain("node1")
	Expect(t, "a revoked epoch's lease", w.lease("node1", epoch), proto.Verdict_VERDICT_REFUSED)
	w.expect("until its node confirms", "old", ledger.Fenced)
	w.obey(nodes...)
	Expect(t, "drops", w.orders("node3").GetDropped(), nil)
}

func TestANodeThatReturnsInTimeKeepsItsPodUnderANewEpoch(t *testing.T) {
	w := newWorld(t, "fence", gated)
	epoch := w.orders("node1").GetEpoch()
	w.lose("node1")
	w.Advance(2 * time.Second)
	w.regain("node1")
	w.obey(nodes...)
	w.Advance(time.Minute)
	w.expect("after a blip", "old", ledger.Held)
	Expect(t, "the old epoch's lease", w.lease("node1", epoch), proto.Verdict_VERDICT_REFUSED)
	Expect(t, "the new one's", w.lease("node1", w.orders("node1").GetEpoch()), proto.Verdict_VERDICT_GRANTED)
}

func TestForceProvesNothing(t *testing.T) {
	w := newWorld(t, "fence", gated)
	w.forceDelete()
	Delete[*corev1.Node](w.Cluster, "node1", metav1.DeleteOptions{})
	w.replica("new", "node2", gated)
	w.obey("node2", "node3")
	w.Advance(5 * time.Second)
	w.obey("node2", "node3")
	w.expect("while the old lease may run", "new", "")
	w.Advance(time.Second)
	w.obey("node2", "node3")
	w.expect("after it", "new", ledger.Held)
}

func TestAPodThatWasNeverLetInLeavesALostNode(t *testing.T) {
	w := newWorld(t, "fence", gated)
	w.forceDelete()
	w.replica("new", "node2", gated)
	w.lose("node2")
	w.Advance(2500 * time.Millisecond)
	Expect(t, "pods", Names[*corev1.Pod](w.Cluster), nil)
}

func TestNothingMovesWhileMostNodesAreSilentNorJustAfter(t *testing.T) {
	w := newWorld(t, "fence", gated)
	w.lose("node1", "node2")
	w.Advance(time.Minute)
	w.regain("node2")
	w.Advance(3 * time.Second)
	w.expect("on the last node to return", "old", ledger.Held)
	w.Advance(time.Second)
	w.expect("on a node that stays away", "old", ledger.Fenced)
}

func TestAPodsOwnTolerationDelaysIt(t *testing.T) {
	w := newWorld(t, "fence", gated, `spec: {tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 20}]}`)
	w.lose("node1")
	w.Advance(19 * time.Second)
	w.expect("while it tolerates", "old", ledger.Held)
	w.Advance(time.Second)
	w.expect("afterwards", "old", ledger.Fenced)
}

func TestARunningPodIsTrustedOnlyOnceItsGateIsConfirmed(t *testing.T) {
	w := newWorld(t, "")
	w.lose("node1")
	w.ask("fence")
	w.Advance(time.Minute)
	w.expect("on a silent node", "old", ledger.Adopting)
	Expect(t, "pods", Names[*corev1.Pod](w.Cluster), []string{"web-0"})
	w.regain("node1")
	w.obey(nodes...)
	w.expect("on a node that is heard", "old", ledger.Held)

	w.ask("")
	Expect(t, "its passage", w.orders("node1").GetPods()["old"], proto.Passage_PASSAGE_FREE)
	Expect(t, "the epoch", w.orders("node1").GetEpoch(), 0)
	w.ask("fence")
	w.expect("whose gate may have been removed", "old", ledger.Adopting)
}

func TestALostLedgerLetsNothingInUntilEveryLeaseIsOver(t *testing.T) {
	w := newWorld(t, "fence", gated)
	w.Remove(All[*corev1.ConfigMap](w.Cluster)[0])
	w.forceDelete()
	w.replica("new", "node2", gated)
	w.Advance(5 * time.Second)
	w.obey("node2", "node3")
	Expect(t, "an epoch within the old lease", w.orders("node2").GetEpoch(), 0)
	w.Advance(time.Second)
	w.obey("node2", "node3")
	Expect(t, "a lease after it", w.lease("node2", w.orders("node2").GetEpoch()), proto.Verdict_VERDICT_GRANTED)
}

func TestANewServerDoubtsItsStore(t *testing.T) {
	w := newWorld(t, "fence", gated)
	epoch := w.orders("node1").GetEpoch()
	w.term.Start = w.Now
	w.View.Remove(view.KeyFor[*ledger.Obeyed]("", "node3"))
	Expect(t, "a lease while a node is unheard", w.lease("node1", epoch), proto.Verdict_VERDICT_RENEWED)
	w.Advance(6 * time.Second)
	Expect(t, "a lease once that node's is over", w.lease("node1", epoch), proto.Verdict_VERDICT_GRANTED)
	w.term.Restoration = "restored"
	Expect(t, "a lease after a restore", w.lease("node1", epoch), proto.Verdict_VERDICT_REFUSED)
}

func withClaim(t *testing.T, setting string) (w *world, volume string) {
	w = newWorld(t, setting, gated, `spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}`)
	Put[*storagev1.StorageClass](w.Cluster, "standard", `{provisioner: coracle/local, volumeBindingMode: WaitForFirstConsumer}`)
	claim := Claim("data")
	claim.Labels, claim.Spec.StorageClassName = map[string]string{"kept": "too"}, new("standard")
	w.Create(&claim)
	w.Settle()
	return w, Get[*corev1.PersistentVolumeClaim](w.Cluster, "data").Spec.VolumeName
}

func TestDataKeepsAPodInPlace(t *testing.T) {
	w, _ := withClaim(t, "fence")
	w.lose("node1")
	w.Advance(time.Minute)
	w.expect("with a local volume", "old", ledger.Held)
	Expect(t, "it is told why", len(w.Said("FailoverBlocked")) > 0, true)
}

func TestTheOldVolumeIsKeptWhereverTheServerCrashes(t *testing.T) {
	Seeds(t, 30, func(t *testing.T, seed uint64) {
		w, volume := withClaim(t, "fence,new-volume")
		w.Random, w.CrashRate = rand.New(rand.NewPCG(seed, 0)), 0.4
		w.lose("node1")
		w.Advance(3 * time.Second)
		w.replica("new", "", gated, `spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}`)
		w.Settle()
		claim, old := Get[*corev1.PersistentVolumeClaim](w.Cluster, "data"), Get[*corev1.PersistentVolume](w.Cluster, volume)
		Expect(t, "the new claim", []string{claim.Spec.VolumeName, claim.Labels["kept"]}, []string{"", "too"})
		Expect(t, "the old volume", old.Status.Phase, corev1.VolumeReleased)
		Expect(t, "its policy", old.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
	})
}
