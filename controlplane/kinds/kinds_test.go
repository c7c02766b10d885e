package kinds_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"

	"coracle/controlplane/kinds"
	"coracle/controlplane/kinds/validation"
)

// A client that sends back what it read must change nothing, by any way of writing.
func TestRewriteChangesNothing(t *testing.T) {
	for _, k := range kinds.All() {
		ways := []kinds.Rules{k.Rules}
		for _, rules := range k.Subresources {
			ways = append(ways, rules)
		}
		for _, rules := range ways {
			old := stored(t, k)
			object := old.DeepCopyObject()
			if errs := write(k, rules, object, old); len(errs) > 0 {
				t.Errorf("%s: %v", k.Name, errs)
			}
			if diff := cmp.Diff(old, object); diff != "" {
				t.Errorf("%s changed:\n%s", k.Name, diff)
			}
		}
	}
}

// Whatever a client sends, the rules answer without a panic, defaults settle at
// once, and the stored object, which readers share, is left alone.
func TestRandomObjects(t *testing.T) {
	for _, k := range kinds.All() {
		for seed := range int64(40) {
			filler := randfill.NewWithSeed(seed).NilChance(0.2+0.15*float64(seed%5)).NumElements(0, 2).
				// A schema holds schemas, and a random one would fill the memory.
				Funcs(func(*runtime.RawExtension, randfill.Continue) {}, func(*apiextensionsv1.JSONSchemaProps, randfill.Continue) {})
			object, old := k.New(), stored(t, k)
			filler.Fill(object)
			k.Default(object)
			again := object.DeepCopyObject()
			if k.Default(again); !equality.Semantic.DeepEqual(object, again) {
				t.Fatalf("%s, seed %d: defaulting again changed it:\n%s", k.Name, seed, cmp.Diff(object, again))
			}

			before := old.DeepCopyObject()
			write(k, k.Rules, object.DeepCopyObject(), nil)
			write(k, k.Rules, object.DeepCopyObject(), old)
			k.Rules.Warnings(object, old)
			for _, rules := range k.Subresources {
				changed := object.DeepCopyObject()
				write(k, rules, changed, old)
				k.Cells(changed)
				k.Fields(changed)
			}
			if !equality.Semantic.DeepEqual(before, old) {
				t.Fatalf("%s, seed %d: the stored object changed:\n%s", k.Name, seed, cmp.Diff(before, old))
			}
		}
	}
}

func TestErrorsAreBounded(t *testing.T) {
	k := kindNamed("Pod")
	pod := sample(k).(*corev1.Pod)
	pod.Spec.Containers[0].Env = make([]corev1.EnvVar, 10_000)
	if errs := write(k, k.Rules, pod, nil); len(errs) != validation.MaxErrors {
		t.Errorf("got %d errors, want %d", len(errs), validation.MaxErrors)
	}
}

func TestWarningIsGivenOnce(t *testing.T) {
	k := kindNamed("Deployment")
	old := patched(k, stored(t, k), "{metadata: {annotations: {kubernetes.io/egress-bandwidth: 1M}}}")
	if lines := k.Rules.Warnings(patched(k, old, "{spec: {replicas: 2}}"), old); len(lines) > 0 {
		t.Errorf("warned again: %v", lines)
	}
}

func TestScale(t *testing.T) {
	for _, name := range []string{"ReplicationController", "ReplicaSet", "Deployment", "StatefulSet"} {
		k := kindNamed(name)
		object := patched(k, stored(t, k), "{status: {replicas: 2}}")
		k.Scale.Set(object, 5)
		if wanted, current, selector := k.Scale.Get(object); wanted != 5 || current != 2 || selector != "app=x" {
			t.Errorf("%s: got %d, %d, %q", name, wanted, current, selector)
		}
	}
}

func TestPodGracePeriod(t *testing.T) {
	k := kindNamed("Pod")
	for _, c := range []struct {
		patch string
		asked *int64
		want  int64
	}{
		{"{spec: {nodeName: a}}", nil, 30},
		{"{spec: {nodeName: a}}", new(int64(5)), 5},
		{"{spec: {nodeName: a}}", new(int64(-1)), 1},
		{"{spec: {nodeName: a}}", new(int64(1 << 62)), validation.MaxSeconds},
		{"{spec: {nodeName: a}, status: {phase: Succeeded}}", nil, 0},
		{"{}", new(int64(5)), 0},
	} {
		if got := k.GracePeriod(patched(k, stored(t, k), c.patch), c.asked); got != c.want {
			t.Errorf("%s: got %d, want %d", c.patch, got, c.want)
		}
	}
}

func TestRows(t *testing.T) {
	for _, c := range []struct{ kind, patch, want string }{
		{"Node", "{metadata: {labels: {node-role.kubernetes.io/db: ''}}, spec: {unschedulable: true}, status: {conditions: [{type: Ready, status: Unknown}]}}",
			"x|NotReady,SchedulingDisabled|db|<unknown>||<none>|<none>|<unknown>|<unknown>|<unknown>"},
		{"Deployment", "{status: {readyReplicas: 1, updatedReplicas: 1}}", "x|1/1|1|0|<unknown>|c|app:1|app=x"},
		{"Job", "{spec: {completions: null, parallelism: 3}, status: {conditions: [{type: Suspended, status: 'True'}]}}",
			"x|Suspended|0/1 of 3||<unknown>|c|app:1|batch.kubernetes.io/controller-uid=uid"},
		{"CronJob", "{}", "x|0 0 1 1 *|<none>|False|0|<none>|<unknown>|c|app:1|<none>"},
		{"Service", "{}", "x|LoadBalancer|10.96.99.9|<pending>|80:30999/TCP|<unknown>|app=x"},
		{"Endpoints", "{}", "x|10.0.0.1:1,10.0.0.2:1,10.0.0.1:2 + 1 more...|<unknown>"},
		{"PersistentVolumeClaim", "{}", "x|Pending||||other|<unset>|<unknown>|Filesystem"},
		{"StorageClass", "{metadata: {annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}}", "x (default)|coracle/local|Delete|Immediate|false|<unknown>"},
		{"HorizontalPodAutoscaler", "{}", "x|Deployment/other|cpu: <unknown>/80%|1|3|0|<unknown>"},
		{"HorizontalPodAutoscaler", "{status: {currentMetrics: [{resource: {current: {averageUtilization: 7}}}]}}", "x|Deployment/other|cpu: 7%/80%|1|3|0|<unknown>"},
		{"RoleBinding", "{}", "x|ClusterRole/x|<unknown>|ann||kinds/x"},
	} {
		k := kindNamed(c.kind)
		var cells []string
		for _, cell := range k.Cells(patched(k, stored(t, k), c.patch)) {
			cells = append(cells, fmt.Sprint(cell))
		}
		if got := strings.Join(cells, "|"); got != c.want {
			t.Errorf("%s:\ngot  %s\nwant %s", c.kind, got, c.want)
		}
	}
}
