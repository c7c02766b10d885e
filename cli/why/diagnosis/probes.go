package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// failingProbe reports a probe that has failed since the given time.
func (e *exam) failingProbe(c container, kind string, probe *corev1.Probe, since time.Time) (Finding, bool) {
	event := e.warning(c.pod, c.Name, "Unhealthy: "+kind)
	if probe == nil || event == nil || event.LastTimestamp.Time.Before(since) {
		return Finding{}, false
	}
	workload, name := e.workload(c.pod), strings.ToLower(kind)
	reply := strings.TrimPrefix(strings.TrimPrefix(event.Message, kind+" probe "), "failed: ")
	field, action := "", ""
	switch {
	case probe.HTTPGet != nil:
		field, action = "httpGet", fmt.Sprintf("GET %s on port %s", probe.HTTPGet.Path, &probe.HTTPGet.Port)
	case probe.TCPSocket != nil:
		field, action = "tcpSocket", "connecting to port "+probe.TCPSocket.Port.String()
	case probe.GRPC != nil:
		field, action = "grpc", fmt.Sprint("the gRPC check on port ", probe.GRPC.Port)
	case probe.Exec != nil:
		action = shell(probe.Exec.Command...)
	}
	f := Finding{
		Reason: "ProbeFailed", Problem: "fails its " + name + " probe", Fix: e.edit(workload), root: fmt.Sprint(workload.GetUID(), c.Name, " probe"),
		Cause: fmt.Sprintf("container %s: %s: %s", c.Name, action, strings.TrimSpace(reply)),
	}
	if field == "" || !strings.Contains(reply, "connection refused") {
		return f, true
	}
	if open, _, known := e.openPorts(c.pod); known && len(open) > 0 && !strings.Contains(reply, fmt.Sprintf(":%d:", open[0])) {
		list := "containers"
		if slices.ContainsFunc(c.pod.Spec.InitContainers, func(other corev1.Container) bool { return other.Name == c.Name }) {
			list = "initContainers"
		}
		f.Details = []string{"the pod listens on " + listed(open)}
		f.Fix = e.changeSpec(workload, tree{list: []tree{{"name": c.Name, name + "Probe": nest(open[0], field, "port")}}})
	}
	return f, true
}

// killedBy reports whether a run ended as one does that the probe has condemned: not before enough tries, and by a signal or in good order.
func killedBy(probe *corev1.Probe, exit *corev1.ContainerStateTerminated) bool {
	soonest := time.Duration(probe.InitialDelaySeconds+(probe.FailureThreshold-1)*probe.PeriodSeconds-1) * time.Second
	return exit.FinishedAt.Sub(exit.StartedAt.Time) >= soonest && slices.Contains([]int32{0, 2, 130, 131, 137, 143}, exit.ExitCode)
}

// A litter is the pods of one controller that are all ready, or all not.
type litter struct {
	controller Object
	ready      bool
}

// openPorts returns the TCP ports that others can reach, and those on loopback alone.
// It asks after one pod of each litter, since they are alike.
func (e *exam) openPorts(pod *corev1.Pod) (open, loopback []int32, known bool) {
	kin := litter{cmp.Or(e.controller(pod), Object(pod)), ready(pod)}
	if e.samples[kin] == nil {
		e.samples[kin], e.unseen = pod, append(e.unseen, pod)
	}
	listeners, known := e.Listeners[e.samples[kin].UID]
	for _, listener := range listeners {
		if listener.Addr().Unmap().IsLoopback() {
			loopback = append(loopback, int32(listener.Port()))
		} else {
			open = append(open, int32(listener.Port()))
		}
	}
	slices.Sort(open)
	return slices.Compact(open), loopback, known
}

func listed(ports []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ports), "[]"), " ", ", ")
}
