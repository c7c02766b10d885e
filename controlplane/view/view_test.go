package view_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"coracle/controlplane/view"
)

var owner = &corev1.ReplicationController{ObjectMeta: metav1.ObjectMeta{Namespace: "a", UID: "owner"}}

// A pod can have one value twice.
var byLabelValue = view.NewIndex(func(p *corev1.Pod) []string { return []string{p.Labels["app"], p.Labels["tier"]} })

// Each query comes with the plain filter that it must agree with.
var queries = map[string]struct {
	ask    func(*view.Reader) []*corev1.Pod
	wanted func(*corev1.Pod) bool
}{
	"all": {view.All[*corev1.Pod], func(*corev1.Pod) bool { return true }},
	"namespace": {
		func(r *view.Reader) []*corev1.Pod { return view.InNamespace[*corev1.Pod](r, "a") },
		func(p *corev1.Pod) bool { return p.Namespace == "a" },
	},
	"node": {
		func(r *view.Reader) []*corev1.Pod { return r.PodsOn("n1") },
		func(p *corev1.Pod) bool { return p.Spec.NodeName == "n1" },
	},
	"controlled": {
		func(r *view.Reader) []*corev1.Pod { return view.ControlledBy[*corev1.Pod](r, owner) },
		func(p *corev1.Pod) bool { return p.Namespace == "a" && metav1.IsControlledBy(p, owner) },
	},
	"orphans": {
		func(r *view.Reader) []*corev1.Pod {
			return view.Orphans[*corev1.Pod](r, "a", labels.SelectorFromSet(labels.Set{"app": "x"}))
		},
		func(p *corev1.Pod) bool {
			return p.Namespace == "a" && p.Labels["app"] == "x" && metav1.GetControllerOf(p) == nil
		},
	},
	"declared": {
		func(r *view.Reader) []*corev1.Pod { return byLabelValue.Find(r, "x") },
		func(p *corev1.Pod) bool { return p.Labels["app"] == "x" || p.Labels["tier"] == "x" },
	},
	"labels": {
		func(r *view.Reader) []*corev1.Pod {
			return view.Matching[*corev1.Pod](r, "a", labels.SelectorFromSet(labels.Set{"app": "x", "tier": "x"}))
		},
		func(p *corev1.Pod) bool {
			return p.Namespace == "a" && p.Labels["app"] == "x" && p.Labels["tier"] == "x"
		},
	},
}

func drawPod(t *rapid.T) *corev1.Pod {
	pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "") }
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: pick("a", "b"), Name: pick("1", "2", "3"), Labels: map[string]string{"app": pick("x", "y"), "tier": pick("x", "y")},
	}}
	pod.Spec.NodeName = pick("", "n1", "n2")
	if uid := pick("", "owner", "other"); uid != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{UID: types.UID(uid), Controller: new(rapid.Bool().Draw(t, ""))}}
	}
	return pod
}

func TestAnAnswerIsRightUntilItsSubjectIsWoken(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v, due := view.New(), view.NewDue()
		tracker := v.Track(nil, due.Add)
		for name := range queries {
			due.Add(view.Key{Name: name})
		}
		model, answers := map[view.Key]*corev1.Pod{}, map[string][]*corev1.Pod{}
		for range 40 {
			pod := drawPod(t)
			if key := view.KeyOf(pod); rapid.IntRange(0, 3).Draw(t, "") == 0 {
				v.Remove(key)
				delete(model, key)
			} else {
				v.Put(pod)
				model[key] = pod
			}
			for _, subject := range due.Take() {
				tracker.Read(subject, func(r *view.Reader) { answers[subject.Name] = queries[subject.Name].ask(r) })
			}
			for name, query := range queries {
				for key, pod := range model {
					if query.wanted(pod) != slices.Contains(answers[name], pod) {
						t.Fatalf("%s is wrong about %s", name, key)
					}
				}
				if slices.ContainsFunc(answers[name], func(p *corev1.Pod) bool { return model[view.KeyOf(p)] != p }) {
					t.Fatalf("%s holds a stale pod", name)
				}
			}
		}
	})
}

func TestLifecycleIgnoresOtherChanges(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "p"}}
	v, due := view.New(pod), view.NewDue()
	v.Track(nil, due.Add).Read(view.Key{}, func(r *view.Reader) { r.Lifecycle(view.KeyOf(pod)) })
	var woken []int
	for _, change := range []func(*corev1.Pod){
		func(p *corev1.Pod) { p.Status.Phase = corev1.PodRunning },
		func(p *corev1.Pod) { p.Finalizers = []string{"hold"} },
		func(p *corev1.Pod) { p.UID = "another" },
	} {
		pod = pod.DeepCopy()
		change(pod)
		v.Put(pod)
		woken = append(woken, len(due.Take()))
	}
	if fmt.Sprint(woken) != "[0 1 1]" {
		t.Errorf("wake-ups: %v", woken)
	}
}

func TestWaitForEndsWithTheRevisionOrTheContext(t *testing.T) {
	v := view.New()
	go v.Apply(7)
	if err := v.WaitFor(t.Context(), 7); err != nil {
		t.Fatal(err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if v.WaitFor(ended, 8) == nil {
		t.Error("the view claims a revision that it has not seen")
	}
}
