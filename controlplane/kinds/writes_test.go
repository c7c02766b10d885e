package kinds_test

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"coracle/controlplane/kinds"
	"coracle/internal/must"
)

func kindNamed(name string) *kinds.Kind {
	return kinds.All()[slices.IndexFunc(kinds.All(), func(k *kinds.Kind) bool { return k.Name == name })]
}

var samples = sync.OnceValue(func() (objects map[string]json.RawMessage) {
	must.Get(0, yaml.Unmarshal(must.Get(os.ReadFile("testdata/objects.yaml")), &objects))
	return objects
})

// sample returns a kind's entry in objects.yaml, as it reaches the rules.
func sample(k *kinds.Kind) runtime.Object {
	object := k.New()
	must.Get(0, yaml.UnmarshalStrict(samples()[k.Name], object))
	meta := object.(metav1.Object)
	if meta.GetName() == "" {
		meta.SetName("x")
	}
	meta.SetUID("uid")
	meta.SetResourceVersion("1")
	if k.Namespaced {
		meta.SetNamespace("kinds")
	}
	return object
}

func patched(k *kinds.Kind, object runtime.Object, patch string) runtime.Object {
	merged := must.Get(strategicpatch.StrategicMergePatch(must.Get(json.Marshal(object)), must.Get(yaml.YAMLToJSON([]byte(patch))), object))
	result := k.New()
	must.Get(0, yaml.UnmarshalStrict(merged, result))
	return result
}

func write(k *kinds.Kind, rules kinds.Rules, object, old runtime.Object) field.ErrorList {
	k.Default(object)
	rules.Prepare(object, old)
	return rules.Validate(object, old)
}

func stored(t *testing.T, k *kinds.Kind) runtime.Object {
	t.Helper()
	object := sample(k)
	if errs := write(k, k.Rules, object, nil); len(errs) > 0 {
		t.Fatalf("the sample %s is invalid: %v", k.Name, errs)
	}
	return object
}

func TestWrites(t *testing.T) {
	for _, file := range []string{"kubernetes.txt", "coracle.txt"} {
		for i, line := range strings.Split(string(must.Get(os.ReadFile("testdata/"+file))), "\n") {
			if request, answer, ok := strings.Cut(line, " => "); ok && !strings.HasPrefix(line, "#") {
				t.Run(fmt.Sprintf("%s:%d", file, i+1), func(t *testing.T) { checkWrite(t, request, answer) })
			}
		}
	}
}

func checkWrite(t *testing.T, request, answer string) {
	words := strings.SplitN(request, " ", 3)
	verb, target, patch := words[0], words[1], words[2]
	switch target {
	case "Container":
		target, patch = "Pod", "{spec: {containers: [{name: c, "+patch[1:]+"]}}"
	case "Volume":
		target, patch = "Pod", "{spec: {volumes: [{name: v, "+patch[1:]+"]}}"
	}
	name, subresource, isPart := strings.Cut(target, "/")
	k := kindNamed(name)
	rules := k.Rules
	if isPart {
		rules = k.Subresources[subresource]
	}
	var old runtime.Object
	base := sample(k)
	if verb == "update" {
		old = stored(t, k)
		base = old
	}
	object := patched(k, base, patch)
	errs := write(k, rules, object, old)

	switch outcome, want, _ := strings.Cut(answer, " "); {
	case outcome != "has" && outcome != "warns":
		if !strings.Contains(fmt.Sprint(errs), answer) {
			t.Errorf("%s\nwant error %s\ngot %v", request, answer, errs)
		}
	case len(errs) > 0:
		t.Errorf("%s\nrefused: %v", request, errs)
	case outcome == "warns":
		if got := rules.Warnings(object, old); !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%s\nwant warning %s\ngot %v", request, want, got)
		}
	default:
		if got := must.Get(json.Marshal(object)); !holds(tree(got), tree([]byte(want))) {
			t.Errorf("%s\nwant %s\ngot %s", request, want, got)
		}
	}
}

func tree(text []byte) (value any) {
	must.Get(0, yaml.Unmarshal(text, &value))
	return value
}

// holds reports whether got has every value of want. A null stands for an absent field.
func holds(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, ok := got.(map[string]any)
		for name := range want {
			ok = ok && holds(fields[name], want[name])
		}
		return ok
	case []any:
		items, _ := got.([]any)
		return slices.EqualFunc(items, want, holds)
	}
	return reflect.DeepEqual(got, want)
}
