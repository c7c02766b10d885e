package simulation

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/annotations"
	"coracle/controlplane/plan/plantest"
)

const movesPerSeed = 6

// play deploys, makes random moves, and expects the cluster to converge: in half
// of the seeds first with one node's faults unhealed, and then with none.
func (w *world) play() {
	moves := w.open()
	w.converge()
	w.CrashRate = pick(w, 0, 0.05)
	for range movesPerSeed {
		pick(w, moves...)()
		w.wait(w.pause())
	}
	w.awaitServer()
	for _, load := range w.workloads {
		// On old news, the server may have taken an image that crashes for one that works.
		if mendsItself := load.rollsBack() && (!w.blinded || !w.crashing); !works(load.image) && !mendsItself {
			load.image = "last"
			w.apply(load)
		}
	}
	if spared := pick(w, w.nodes...); w.chance(50) {
		for _, n := range w.nodes {
			if n != spared {
				w.heal(n)
			}
		}
		w.converge()
	}
	for _, n := range w.nodes {
		w.heal(n)
	}
	w.converge()
}

// open deploys the seed's workloads, and returns the moves that it chooses from.
func (w *world) open() (moves []func()) {
	if w.chance(12) { // the fence has the narrowest races, so some seeds try nothing else
		w.deploy(&workload{kind: pick(w, stateful, stateful, recreate), replicas: 3, image: firstImage, parallel: true,
			annotations: map[string]string{annotations.FailoverKey: "fence"}})
		return []func(){func() {
			for _, n := range w.nodes {
				w.heal(n)
			}
			w.wait(w.between(0, time.Second))
			w.pileOn()
		}}
	}
	if w.deploy(w.randomWorkload()); w.chance(15) {
		w.deploy(w.randomWorkload())
	}
	// Node faults excuse a rollout from its bounds, so some seeds have none.
	if moves = []func(){w.edit, w.edit, w.harmServer, w.crashAgent}; w.chance(75) {
		moves = append(moves, w.harmNode, w.harmNode, w.harmNode, w.pileOn, w.harmPod, w.operate)
	}
	return moves
}

// pause is often close to one of the product's own times.
func (w *world) pause() time.Duration {
	if w.chance(1) {
		return w.between(295*time.Second, 310*time.Second)
	}
	return w.between(0, pick(w, 10*time.Millisecond, 200*time.Millisecond, 2*time.Second, 5*time.Second, 12*time.Second))
}

func (w *world) randomWorkload() *workload {
	load := &workload{kind: pick(w, rolling, rolling, rolling, recreate, stateful, stateful, stateful, daemon, job), replicas: 1 + w.Random.Int32N(3), image: firstImage}
	load.minReady, load.annotations = pick[int32](w, 0, 0, 0, 2), map[string]string{}
	switch load.kind {
	case rolling:
		if load.surge, load.unavailable = w.Random.Int32N(3), w.Random.Int32N(2); load.surge == 0 {
			load.unavailable = 1
		}
	case recreate:
		if w.chance(50) {
			load.annotations[annotations.FailoverKey] = "fence"
		}
	case stateful:
		if load.parallel, load.volumes = w.chance(50), w.chance(50); w.chance(65) {
			load.annotations[annotations.FailoverKey] = pick(w, "fence", "fence,new-volume")
		}
	case job:
		load.image, load.replicas = plantest.Succeeds, 4
	}
	w.guard(load)
	return load
}

func (w *world) edit() {
	load := pick(w, w.workloads...)
	switch {
	case !w.server.running():
		return
	case load.kind == job: // one that has just begun is more fun than one that is over
		if len(w.workloads) < 3 {
			w.deploy(&workload{kind: job, image: load.image, replicas: 3})
		}
		return
	case load.canary() == pausingCanary && w.chance(40):
		w.resume()
		return
	case load.canary() == "" && !load.rollsBack() && w.chance(30):
		load.replicas = w.Random.Int32N(4)
	default:
		load.image = pick(w, plantest.NeverReady, plantest.Crashes)
		if w.chance(60) {
			load.image = w.newImage(load)
		}
		w.crashing = w.crashing || load.image == plantest.Crashes
	}
	w.apply(load)
}

// operate does what an administrator might.
func (w *world) operate() {
	if !w.server.running() {
		return
	}
	w.disturbed = true
	switch n, claims := pick(w, w.nodes...), plantest.All[*corev1.PersistentVolumeClaim](w.Cluster); {
	case !n.machine.up && !outOfService(w, n):
		w.declareOutOfService(n)
	case len(claims) > 0 && w.chance(50):
		w.giveUp(pick(w, claims...).Name)
	default:
		w.addHog()
	}
}

func (w *world) declareOutOfService(n *node) {
	w.log("declare %s out of service", n.name)
	plantest.Edit(w.Cluster, n.name, func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeOutOfService, Effect: corev1.TaintEffectNoExecute})
	})
}

// giveUp deletes a claim and its pod, to start that pod afresh.
func (w *world) giveUp(claim string) {
	w.log("give up %s", claim)
	plantest.Delete[*corev1.PersistentVolumeClaim](w.Cluster, claim, metav1.DeleteOptions{})
	plantest.Delete[*corev1.Pod](w.Cluster, claim[len("data-"):], metav1.DeleteOptions{})
}
