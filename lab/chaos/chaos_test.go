package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
)

func first(count int, seed uint64, kinds []Kind) (faults []Fault) {
	for fault := range Schedule(seed, kinds) {
		if faults = append(faults, fault); len(faults) == count {
			break
		}
	}
	return faults
}

func TestASeedRepeatsItsFaultsAndMeetsEveryKind(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seed, hosts := rapid.Uint64().Draw(t, "seed"), []string{"a", "b", "c"}
		var kinds, reordered []Kind
		for n := range rapid.IntRange(1, 9).Draw(t, "kinds") {
			kinds = append(kinds, Kind{Name: fmt.Sprint(n), Targets: hosts})
			reordered = append(reordered, Kind{Name: fmt.Sprint(n), Targets: rapid.Permutation(hosts).Draw(t, "hosts")})
		}
		faults := first(40, seed, kinds)
		if again := first(40, seed, reordered); fmt.Sprint(again) != fmt.Sprint(faults) {
			t.Fatalf("first %v, then %v", faults, again)
		}
		if fmt.Sprint(first(40, seed+1, kinds)) == fmt.Sprint(faults) {
			t.Fatal("another seed gives the same faults")
		}
		for _, kind := range kinds {
			if !slices.ContainsFunc(faults[:len(kinds)], func(f Fault) bool { return f.Kind.Name == kind.Name }) {
				t.Fatalf("%v does not begin with one of each kind", faults)
			}
		}
	})
}

func TestPodsOnTheBrokenNodeDoNotCount(t *testing.T) {
	readyOn := func(nodes ...string) (pods []*corev1.Pod) {
		for _, node := range nodes {
			pods = append(pods, &corev1.Pod{
				Spec:   corev1.PodSpec{NodeName: node},
				Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
			})
		}
		return pods
	}
	s := snapshot{nodes: map[string]bool{"a": true, "b": true, "c": false}, workloads: map[string]workload{
		"stranded": {wanted: 2, pods: readyOn("a", "b")},
		"replaced": {wanted: 2, pods: readyOn("a", "b", "b")},
		"daemon":   {wanted: 2, perNode: true, pods: readyOn("a", "b")},
	}}
	for down, want := range map[string]string{"": "[node/c]", "c": "[]", "a": "[node/c stranded]", "b": "[node/c replaced stranded]"} {
		if got := fmt.Sprint(s.troubles(down, false)); got != want {
			t.Errorf("with %q down: got %s, want %s", down, got, want)
		}
	}
	if got := fmt.Sprint(s.troubles("b", true)); got != "[node/c]" {
		t.Errorf("with b returning: got %s", got)
	}
}

func TestBudgets(t *testing.T) {
	outcome := Outcome{Failed: 3, Heal: 2.5}
	for budget, want := range map[Budget]int{{-1, -1}: 0, {3, 2500 * time.Millisecond}: 0, {2, -1}: 1, {-1, time.Second}: 1, {0, 0}: 2} {
		if problems := budget.brokenBy(outcome); len(problems) != want {
			t.Errorf("%+v: got %q, want %d problems", budget, problems, want)
		}
	}
}

func TestANodesNameStaysText(t *testing.T) {
	const name = `a b; echo "$HOME"`
	file := filepath.Join(t.TempDir(), "got")
	for _, command := range []string{"printf %s {} >" + file, ">" + file + " printf %s"} {
		if err := shellCommand(command)(t.Context(), name); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(file); string(got) != name {
			t.Errorf("%s got %q", command, got)
		}
	}
}
