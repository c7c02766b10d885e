package scene_test

import (
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"coracle/cli/dashboard/scene"
)

func TestChangesTurnOneSceneIntoTheNext(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.MapOf(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.IntRange(0, 2))
		before, after := parts.Draw(t, "before"), parts.Draw(t, "after")
		for key, part := range scene.Changes(maps.Clone(before), after) {
			if old, known := before[key]; part == nil {
				delete(before, key)
			} else if before[key] = *part; known && old == *part {
				t.Fatalf("%s did not change", key)
			}
		}
		if !maps.Equal(before, after) {
			t.Fatalf("got %v", before)
		}
	})
}

func TestALostPodIsAFaultButARolloutIsNot(t *testing.T) {
	var teller scene.Storyteller
	for _, step := range []struct {
		ready, desired        int32
		revision, podRevision int64
		want                  string
	}{
		{0, 3, 1, 1, ""},
		{3, 3, 1, 1, ""},
		{2, 3, 1, 1, "fault is down to 2 of 3 ready"},
		{1, 3, 1, 1, ""},
		{3, 3, 1, 1, "recovery is whole again, with 3 ready"},
		{3, 3, 2, 1, "change is rolling out revision 2"},
		{2, 3, 2, 1, ""},
		{3, 3, 2, 2, ""},
		{3, 5, 2, 2, "change wants 5 pods, not 3"},
	} {
		got := ""
		for _, entry := range teller.Tell(scene.Scene{
			Workloads: map[string]scene.Workload{"web": {Ready: step.ready, Desired: step.desired, Revision: step.revision}},
			Pods:      map[string]scene.Pod{"p": {Workload: "web", Revision: step.podRevision}},
		}) {
			got += fmt.Sprint(entry.Tone, " ", entry.Text)
		}
		if got != step.want {
			t.Errorf("at %+v: got %q", step, got)
		}
	}
}
