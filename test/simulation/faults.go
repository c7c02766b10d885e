package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/fence/identity"
	"coracle/controlplane/plan/plantest"
)

// election is the least time in which a server is replaced, or boots.
const election = time.Second

// harmServer's faults end by themselves.
func (w *world) harmServer() {
	if !w.server.running() || w.Stalled {
		return
	}
	w.blinded = true
	lasts := w.pause()
	switch w.Random.IntN(4) {
	case 0:
		w.killServer()
	case 1:
		w.log("power off the server")
		w.server.end()
		lasts += election
		w.server.noSoonerThan = w.Now.Add(election)
	case 2:
		w.log("freeze the server")
		w.server.frozen = true
	default:
		w.log("stall the view")
		w.Stalled = true
	}
	w.after(nil, lasts, w.healServer)
}

func (w *world) killServer() {
	w.log("kill the server")
	w.server.end()
	for _, n := range w.nodes {
		if n.link != nil {
			n.link.reset()
		}
	}
}

func (w *world) restartServer() {
	if w.server.running() {
		w.blinded = true
		w.killServer()
		w.healServer()
	}
}

func (w *world) awaitServer() {
	w.wait(w.server.noSoonerThan.Sub(w.Now))
	w.healServer()
}

func (w *world) healServer() {
	if w.Now.Before(w.server.noSoonerThan) {
		return
	}
	if !w.server.running() || w.Stalled {
		w.log("heal the server")
	}
	if w.Stalled = false; !w.server.up {
		w.server.start()
	}
	w.thaw(w.server.freezer)
}

// crashAgent is over too soon for the node to be missed.
func (w *world) crashAgent() {
	if n := pick(w, w.nodes...); n.agent.up && !n.agent.frozen {
		w.log("crash the agent of %s", n.name)
		w.blinded = true
		n.killAgent()
		w.after(&n.machine, w.between(0, 300*time.Millisecond), func() {
			if !n.agent.up {
				n.startAgent()
			}
		})
	}
}

// harmNode heals a node that has a fault, or gives a sound one a fault that may last.
func (w *world) harmNode() {
	n := pick(w, w.nodes...)
	if !n.reachable() && w.chance(60) {
		w.heal(n)
		return
	}
	w.disturbed = true
	fault := pick(w, "power off", "power off", "cut", "cut", "mute", "deafen", "freeze", "stop the agent of")
	w.log("%s %s", fault, n.name)
	switch fault {
	case "power off":
		n.powerOff()
	case "cut":
		n.cutOff()
	case "mute":
		n.up.cut = true
	case "deafen":
		n.down.cut = true
	case "freeze":
		n.machine.frozen = n.machine.up
	default:
		n.killAgent()
	}
}

func outOfService(w *world, n *node) bool {
	return slices.ContainsFunc(plantest.Get[*corev1.Node](w.Cluster, n.name).Spec.Taints, isOutOfService)
}

func isOutOfService(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService }

func (w *world) heal(n *node) {
	if n.reachable() {
		return
	}
	// Whoever declares a node out of service vouches that it is off, until the server knows better.
	if outOfService(w, n) {
		w.awaitServer()
		plantest.Edit(w.Cluster, n.name, func(node *corev1.Node) { node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isOutOfService) })
		w.wait(time.Second)
	}
	w.log("heal %s", n.name)
	w.thaw(n.machine.freezer)
	n.up.heal()
	n.down.heal()
	if !n.machine.up {
		n.powerOn()
	} else if !n.agent.up {
		n.startAgent()
	}
}

// harmPod deletes a pod, or crashes its container.
func (w *world) harmPod() { w.harmPodOn(pick(w, w.nodes...)) }

// pileOn strikes several times while a node that is cut off still has a lease,
// which separate moves would seldom do.
func (w *world) pileOn() {
	n := pick(w, w.nodes...)
	w.log("cut %s", n.name)
	w.disturbed = true
	n.cutOff()
	for range 3 {
		w.wait(w.between(0, 800*time.Millisecond))
		pick(w, func() { w.harmPodOn(n) }, func() { w.harmPodOn(n) }, w.restartServer, w.harmServer, w.edit)()
	}
	w.wait(w.between(0, 8*time.Second))
}

func (n *node) cutOff() { n.up.cut, n.down.cut = true, true }

func (w *world) harmPodOn(n *node) {
	if len(n.sandboxes) == 0 || n.machine.frozen || !w.server.running() {
		return
	}
	w.disturbed = true
	if box := pick(w, sorted(n.sandboxes)...); w.chance(35) {
		w.log("crash %s", box.pod.Name)
		n.endRun(box, 1)
	} else {
		var options metav1.DeleteOptions
		// Only behind the fence is it safe to delete any pod by force.
		if pod := plantest.Get[*corev1.Pod](w.Cluster, box.pod.Name); pod != nil && identity.Gated(pod) && w.chance(80) {
			options.GracePeriodSeconds = new(int64(0))
		}
		w.log("delete %s, by force: %t", box.pod.Name, options.GracePeriodSeconds != nil)
		plantest.Delete[*corev1.Pod](w.Cluster, box.pod.Name, options)
	}
}
