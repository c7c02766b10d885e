package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// A container is one of a pod's, with its status.
type container struct {
	*corev1.Container
	status corev1.ContainerStatus
	pod    *corev1.Pod
}

func (e *exam) container(pod *corev1.Pod, status corev1.ContainerStatus) []Finding {
	c := container{status: status, pod: pod}
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		if i := slices.IndexFunc(list, func(c corev1.Container) bool { return c.Name == status.Name }); i >= 0 {
			c.Container = &list[i]
		}
	}
	if c.Container == nil {
		return nil
	}
	if waiting := status.State.Waiting; waiting != nil {
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError":
			return []Finding{e.unpulled(c, waiting.Message)}
		case "CreateContainerConfigError", "CreateContainerError":
			return []Finding{e.misconfigured(pod, waiting.Message)}
		}
	}
	if exit := e.badExit(c); exit != nil {
		return []Finding{e.crashed(c, exit)}
	}
	if running := status.State.Running; running != nil && !status.Ready {
		kind, probe := "Readiness", c.ReadinessProbe
		if status.Started != nil && !*status.Started {
			kind, probe = "Startup", c.StartupProbe
		}
		if f, fails := e.failingProbe(c, kind, probe, running.StartedAt.Time); fails {
			return []Finding{f}
		}
	}
	return nil
}

func (e *exam) unpulled(c container, message string) Finding {
	if _, reply, backedOff := strings.Cut(message, "ErrImagePull: "); backedOff {
		message = reply
	}
	workload := e.workload(c.pod)
	f := Finding{
		Reason: "ImagePull", Problem: "cannot pull image " + c.Image, Cause: cmp.Or(message, "the pull failed"),
		Fix: e.do("set image", workload, c.Name+"=IMAGE"), root: c.pod.Namespace + " image " + c.Image,
	}
	if kindOf(workload) == "Job" {
		f.Fix = e.reapply(workload)
	}
	switch secret := e.warning(c.pod, c.Name, "FailedToRetrieveImagePullSecret"); {
	case strings.Contains(message, "coracle image import"):
		f.Details = []string{"if the name is wrong: " + f.Fix}
		f.Fix = shell("docker", "save", "-o", "image.tar", c.Image) + " && " + shell(slices.Concat([]string{"coracle", "image", "import", "image.tar"}, e.Flags)...)
	case strings.Contains(message, "imagePullSecrets"):
		f.Details = []string{"if the name is wrong: " + f.Fix}
		name, use := "registry", " && "+e.changeSpec(workload, tree{"imagePullSecrets": []tree{{"name": "registry"}}})
		if secret != nil {
			_, name, _ = strings.Cut(secret.Message, "(")
			name, _, _ = strings.Cut(name, ")")
			f.Cause, use = fmt.Sprintf("pull secret %s does not exist: %s", name, message), ""
		}
		f.Fix = e.kubectl(c.pod.Namespace, "create", "secret", "docker-registry", name,
			"--docker-server="+registryOf(c.Image), "--docker-username=USER", "--docker-password=PASSWORD") + use
	}
	return f
}

func registryOf(image string) string {
	if host, _, found := strings.Cut(image, "/"); found && (strings.ContainsAny(host, ".:") || host == "localhost") {
		return host
	}
	return "docker.io"
}

// badExit returns the end of the container's last run, if that is its trouble.
func (e *exam) badExit(c container) *corev1.ContainerStateTerminated {
	state, last := c.status.State, c.status.LastTerminationState.Terminated
	switch {
	case state.Terminated != nil:
		mayEnd := c.pod.Spec.RestartPolicy != corev1.RestartPolicyAlways || c.status.Ready
		if state.Terminated.ExitCode == 0 && mayEnd {
			return nil
		}
		return state.Terminated
	case last == nil || last.Reason == "Unknown": // its node rebooted
		return nil
	case state.Running == nil:
		return last
	}
	// Between two crashes it runs, and may be ready. It has recovered once it clearly outlives its last run.
	lived := last.FinishedAt.Sub(last.StartedAt.Time)
	again := c.status.RestartCount > 1 || last.Reason == "OOMKilled" || !c.status.Ready
	if again && lived < 10*time.Minute && e.since(state.Running.StartedAt) < 2*lived+10*time.Second {
		return last
	}
	return nil
}

var exitMeanings = map[int32]string{
	0: ", but its pod expects it to keep running", 126: " (its command cannot be executed)", 127: " (command not found)",
	134: " (aborted)", 137: " (killed)", 139: " (segmentation fault)", 143: " (terminated)",
}

func (e *exam) crashed(c container, exit *corev1.ContainerStateTerminated) Finding {
	if exit.Reason == "OOMKilled" {
		return e.outOfMemory(c)
	}
	var details []string
	for i, probe := range []*corev1.Probe{c.LivenessProbe, c.StartupProbe} {
		kind := []string{"Liveness", "Startup"}[i]
		// A probe also fails on a program that is dying by itself, but then no signal ends it.
		if f, fails := e.failingProbe(c, kind, probe, exit.StartedAt.Time); fails && killedBy(probe, exit) {
			f.Problem = fmt.Sprintf("restarted by its %s probe", strings.ToLower(kind))
			return f
		} else if fails {
			details = append(details, "it also "+f.Problem+": "+f.Cause)
		}
	}
	workload := e.workload(c.pod)
	f := Finding{
		Reason: "CrashLoop", Problem: "keeps crashing", Fix: e.edit(workload), root: fmt.Sprint(workload.GetUID(), c.Name, " crash"),
		Cause: fmt.Sprintf("container %s exited with code %d%s", c.Name, exit.ExitCode, exitMeanings[exit.ExitCode]),
		Log:   &Log{c.pod, c.Name, c.status.State.Running != nil}, Details: details,
	}
	if c.pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
		f.Reason, f.Problem = "ContainerFailed", "failed"
	}
	if hook := e.warning(c.pod, c.Name, "FailedPostStartHook"); hook != nil && !hook.LastTimestamp.Before(&exit.StartedAt) {
		f.Cause = fmt.Sprintf("container %s was stopped: %s", c.Name, hook.Message)
	} else if exit.Reason == "StartError" {
		f.Cause, f.Log = fmt.Sprintf("container %s cannot start (exit code %d): %s", c.Name, exit.ExitCode, exit.Message), nil
	} else if exit.Message != "" {
		f.Details = append(f.Details, "its last message: "+strings.TrimSpace(exit.Message))
	}
	if c.status.RestartCount > 0 {
		f.Details = append(f.Details, fmt.Sprintf("restarts: %d", c.status.RestartCount))
	}
	return f
}

func (e *exam) outOfMemory(c container) Finding {
	workload, limit := e.workload(c.pod), c.Resources.Limits.Memory()
	f := Finding{Reason: "OOMKilled", Problem: "runs out of memory", root: fmt.Sprint(workload.GetUID(), c.Name, " memory")}
	if limit.IsZero() {
		f.Cause = fmt.Sprintf("container %s was OOMKilled with no limit of its own: node %s ran out of memory", c.Name, c.pod.Spec.NodeName)
		f.Fix = e.change(workload, "set resources", "-c", c.Name, "--requests=memory=AMOUNT")
		return f
	}
	f.Cause = fmt.Sprintf("container %s was OOMKilled (exit code 137) at its memory limit of %s", c.Name, limit)
	f.Fix = e.change(workload, "set resources", "-c", c.Name, "--limits=memory="+resource.NewQuantity(2*limit.Value(), limit.Format).String())
	return f
}
