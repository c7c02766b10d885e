package tables

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestPodSummary(t *testing.T) {
	const (
		spec      = "spec: {initContainers: [{name: i}, {name: side, restartPolicy: Always}], containers: [{name: a}, {name: b}]}"
		serving   = "ready: true, started: true, state: {running: {}}"
		completed = "state: {terminated: {reason: Completed}}"
		failed    = "state: {terminated: {reason: Error, exitCode: 1}}"
		pastInit  = "initContainerStatuses: [{name: i, restartCount: 5, " + completed + "}, {name: side, " + serving + "}], "
	)
	for _, c := range []struct{ metadata, status, want string }{
		{"", "phase: Pending", "0/3 Pending 0"},
		{"", "phase: Pending, conditions: [{type: PodScheduled, reason: SchedulingGated}]", "0/3 SchedulingGated 0"},
		{"", "phase: Failed, reason: Evicted", "0/3 Evicted 0"},
		{"", "initContainerStatuses: [{name: i, state: {running: {}}}]", "0/3 Init:0/2 0"},
		{"", "initContainerStatuses: [{name: i, " + completed + "}, {name: side, state: {waiting: {reason: PodInitializing}}}]", "0/3 Init:1/2 0"},
		{"", "initContainerStatuses: [{name: i, restartCount: 2, state: {waiting: {reason: CrashLoopBackOff}}}]", "0/3 Init:CrashLoopBackOff 2"},
		{"", "initContainerStatuses: [{name: i, state: {terminated: {exitCode: 3}}}]", "0/3 Init:ExitCode:3 0"},
		{"", pastInit + "phase: Running, containerStatuses: [{restartCount: 1, " + serving + "}, {" + serving + "}]", "3/3 Running 1"},
		{"", pastInit + "containerStatuses: [{" + serving + "}, {state: {waiting: {reason: ErrImagePull}}}]", "2/3 ErrImagePull 0"},
		{"", pastInit + "containerStatuses: [{state: {terminated: {signal: 9, exitCode: 137}}}]", "1/3 Signal:9 0"},
		{"", pastInit + "containerStatuses: [{" + completed + "}, {" + serving + "}]", "2/3 NotReady 0"},
		{"", pastInit + "containerStatuses: [{" + completed + "}, {" + failed + "}]", "1/3 Error 0"},
		{"deletionTimestamp: '2020-01-01T00:00:00Z'", "phase: Running", "0/3 Terminating 0"},
		{"deletionTimestamp: '2020-01-01T00:00:00Z'", "phase: Succeeded, containerStatuses: [{" + completed + "}]", "0/3 Completed 0"},
	} {
		var pod corev1.Pod
		if err := yaml.UnmarshalStrict([]byte("{metadata: {"+c.metadata+"}, "+spec+", status: {"+c.status+"}}"), &pod); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join([]string{podReadiness(&pod), podStatus(&pod), podRestarts(&pod)}, " "); got != c.want {
			t.Errorf("%s:\ngot %s, want %s", c.status, got, c.want)
		}
	}
}
