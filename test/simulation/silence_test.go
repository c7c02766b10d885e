package simulation

import (
	"maps"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan/plantest"
)

// These tests hold the cluster to what docs/failures.md promises of a silent
// node. Times are simulated, so they show the timers and not the machine's speed.

// scenario runs a story under several seeds, which change every order and delay in it.
func scenario(t *testing.T, loads []workload, story func(w *world, lost *node)) {
	t.Helper()
	for seed := range uint64(10) {
		if err := simulate(Options{Seed: seed}, func(w *world) {
			w.disturbed = true
			w.converge()
			for _, load := range loads {
				load.image = firstImage
				w.deploy(&load)
			}
			w.converge()
			w.wait(w.between(2*time.Second, 3*time.Second))
			story(w, w.nodes[2])
		}); err != nil {
			t.Fatal(err)
		}
	}
}

var web, database, agents = workload{kind: rolling, replicas: 3, surge: 1}, workload{kind: stateful, replicas: 3}, workload{kind: daemon}

func (w *world) podsOn(n *node) []*corev1.Pod {
	return slices.DeleteFunc(sorted(w.pods), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != n.name })
}

func TestADeploymentHealsInSeconds(t *testing.T) {
	scenario(t, []workload{web, agents}, func(w *world, lost *node) {
		lost.powerOff()
		w.wait(900 * time.Millisecond)
		plantest.Expect(w, "routes after a missed beat", len(w.nodes[0].routes("rolling0")), 3)
		w.wait(700 * time.Millisecond)
		plantest.Expect(w, "routes once it is silent", len(w.nodes[0].routes("rolling0")), 2)
		w.wait(1900 * time.Millisecond)
		plantest.Expect(w, "what is amiss, DaemonSet counts and both statuses included", w.problem(), "")
		for _, pod := range w.podsOn(lost) {
			plantest.Expect(w, "a stranded pod is unready and not deleted", !podstate.Ready(pod) && podstate.Active(pod), true)
		}
	})
}

func TestTheOnlyPodStaysInItsServiceWhileMerelySilent(t *testing.T) {
	scenario(t, []workload{{kind: rolling, replicas: 1, surge: 1}}, func(w *world, other *node) {
		w.nodeNamed(sorted(w.pods)[0].Spec.NodeName).cutOff()
		w.wait(2400 * time.Millisecond)
		plantest.Expect(w, "routes", len(other.routes("rolling0")), 1)
	})
}

func TestABlipCostsNothing(t *testing.T) {
	scenario(t, []workload{web, database, {kind: recreate, replicas: 3}}, func(w *world, lost *node) {
		before := slices.Sorted(maps.Keys(w.pods))
		lost.cutOff()
		w.wait(time.Minute)
		w.heal(lost)
		w.wait(2 * time.Second)
		for _, load := range w.workloads {
			plantest.Expect(w, "what is amiss with "+load.name, w.problemWith(load), "")
		}
		w.converge()
		plantest.Expect(w, "pods", slices.Sorted(maps.Keys(w.pods)), before)
	})
}

func TestADeletedStrandedReplicaLeavesAtOnce(t *testing.T) {
	scenario(t, []workload{web, database}, func(w *world, lost *node) {
		lost.powerOff()
		w.wait(4 * time.Second)
		for _, pod := range w.podsOn(lost) {
			plantest.Delete[*corev1.Pod](w.Cluster, pod.Name, metav1.DeleteOptions{})
		}
		w.wait(time.Second)
		left := w.podsOn(lost)
		plantest.Expect(w, "only the StatefulSet's pod is left", len(left) == 1 && w.workloadOf(left[0]).kind == stateful, true)
	})
}

func TestEvictionComesWithTheTolerationButAnIdentityMovesOnlyOnProof(t *testing.T) {
	scenario(t, []workload{{kind: recreate, replicas: 3}, database}, func(w *world, lost *node) {
		lost.powerOff()
		w.wait(295 * time.Second)
		plantest.Expect(w, "pods before the toleration ends", len(w.Pods(podstate.Active)), 6)
		plantest.Expect(w, "of which on the lost node", len(w.Pods(podstate.Active, plantest.On(lost.name))), 2)
		w.wait(10 * time.Second)
		plantest.Expect(w, "the Recreate Deployment", w.problemWith(w.workloads[0]), "")
		plantest.Expect(w, "the StatefulSet", w.problemWith(w.workloads[1]), "reports 2 of 3 pods")
		w.declareOutOfService(lost)
		w.wait(time.Second)
		plantest.Expect(w, "the StatefulSet, on proof", w.problemWith(w.workloads[1]), "")
	})
}

func TestFencedPodsAreReplacedWithinNineSeconds(t *testing.T) {
	asks := func(value string) map[string]string { return map[string]string{annotations.FailoverKey: value} }
	for _, load := range []workload{
		{kind: stateful, replicas: 3, annotations: asks("fence")},
		{kind: stateful, replicas: 3, annotations: asks("fence,new-volume"), volumes: true},
		{kind: recreate, replicas: 3, annotations: asks("fence")},
	} {
		scenario(t, []workload{load}, func(w *world, lost *node) {
			old := w.podsOn(lost)[0]
			address := lost.sandboxes[old.UID].ip
			lost.cutOff()
			w.wait(9 * time.Second)
			plantest.Expect(w, "what is amiss", w.problem(), "")
			plantest.Expect(w, "the old pod still runs, with no network", lost.sandboxes[old.UID].live() != nil && !w.serves(old), true)
			plantest.Expect(w, "dropped by the others", slices.Concat(w.nodes[0].dropped, w.nodes[1].dropped), []string{address, address})
			w.heal(lost)
			w.converge()
			plantest.Expect(w, "dropped after its return", w.nodes[0].dropped, nil)
		})
	}
}

func TestAPodWithAVolumeWaitsForItsNode(t *testing.T) {
	scenario(t, []workload{{kind: stateful, replicas: 3, volumes: true}}, func(w *world, lost *node) {
		lost.powerOff()
		w.declareOutOfService(lost)
		w.wait(time.Minute)
		plantest.Expect(w, "pods with no node", len(w.Pods(plantest.On(""))), 1)
		w.heal(lost)
		w.converge()
	})
}

func TestATemplatesTolerationDelaysAndNeverHastens(t *testing.T) {
	for seconds, whole := range map[int64]time.Duration{0: 4 * time.Second, 20: 25 * time.Second} {
		scenario(t, []workload{web}, func(w *world, lost *node) {
			plantest.Edit(w.Cluster, "rolling0", func(d *appsv1.Deployment) {
				d.Spec.Template.Spec.Tolerations = []corev1.Toleration{{
					Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: &seconds,
				}}
			})
			w.wait(time.Minute)
			before := slices.Sorted(maps.Keys(w.pods))
			lost.powerOff()
			early := time.Duration(max(seconds, 2)) * time.Second
			w.wait(early)
			plantest.Expect(w, "pods", slices.Sorted(maps.Keys(w.pods)), before)
			w.wait(whole - early)
			plantest.Expect(w, "what is amiss", w.problem(), "")
		})
	}
}

func TestTheServersOwnTroubleChangesNothing(t *testing.T) {
	for name, trouble := range map[string]func(w *world){
		"cut off": func(w *world) {
			for _, n := range w.nodes {
				n.cutOff()
			}
		},
		"frozen with every host": func(w *world) {
			w.server.frozen = true
			for _, n := range w.nodes {
				n.machine.frozen = true
			}
		},
		"frozen alone": func(w *world) { w.server.frozen = true },
		"powered off":  func(w *world) { w.server.end() },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, []workload{web, database}, func(w *world, _ *node) {
				changes := w.changes
				trouble(w)
				w.wait(10 * time.Minute)
				w.healServer()
				for _, n := range w.nodes {
					w.heal(n)
					w.wait(w.between(0, 300*time.Millisecond))
				}
				w.converge()
				plantest.Expect(w, "writes", w.changes-changes, 0)
			})
		})
	}
}

func TestTheFirstNodeBackFromTheServersOutageKeepsItsRoutes(t *testing.T) {
	scenario(t, []workload{web}, func(w *world, _ *node) {
		for _, n := range w.nodes {
			n.cutOff()
		}
		w.wait(10 * time.Second)
		for _, n := range w.nodes {
			w.heal(n)
			for range 8 {
				w.wait(100 * time.Millisecond)
				plantest.Expect(w, "routes", len(w.nodes[0].routes("rolling0")), 3)
			}
		}
	})
}

func TestAServerThatWakesStartsEveryTimerAfresh(t *testing.T) {
	newVolume := map[string]string{annotations.FailoverKey: "fence,new-volume"}
	scenario(t, []workload{database, {kind: stateful, replicas: 3, volumes: true, annotations: newVolume}}, func(w *world, lost *node) {
		before := slices.Sorted(maps.Keys(w.pods))
		lost.cutOff()
		w.wait(3500 * time.Millisecond)
		w.server.frozen = true
		w.wait(10 * time.Minute)
		w.healServer()
		w.wait(time.Second)
		w.heal(lost)
		w.converge()
		plantest.Expect(w, "pods", slices.Sorted(maps.Keys(w.pods)), before)
	})
}

func TestWithMostNodesSilentNothingIsEvicted(t *testing.T) {
	scenario(t, []workload{database}, func(w *world, lost *node) {
		before := slices.Sorted(maps.Keys(w.pods))
		lost.cutOff()
		w.nodes[1].cutOff()
		w.wait(10 * time.Minute)
		w.heal(lost)
		w.wait(time.Minute)
		w.heal(w.nodes[1])
		w.converge()
		plantest.Expect(w, "pods", slices.Sorted(maps.Keys(w.pods)), before)
	})
}
