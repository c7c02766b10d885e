package api_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"coracle/controlplane/controllers/definition"
	"coracle/controlplane/loop"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/must"
)

type crd = apiextensionsv1.CustomResourceDefinition

// An extended cluster also runs the controllers of definitions.
type extended struct {
	*cluster
	client *dynamic.DynamicClient
}

func startExtended(t *testing.T) extended {
	c := start(t)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		settle := func(ctx context.Context) error { return c.view.WaitFor(ctx, c.store.Revision()) }
		loop.Loop{View: c.view, Writer: c.api, Settle: settle, Log: slog.New(slog.DiscardHandler)}.Run(ctx, definition.Controllers())
	})
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	return extended{c, dynamic.NewForConfigOrDie(c.configFor("admin", "system:masters"))}
}

// defineThing establishes a kind named like its plural, with the versions v1, which is stored, and v2.
func (c extended) defineThing(plural string) {
	made := &crd{}
	must.Do(yaml.UnmarshalStrict(fmt.Appendf(nil, `{metadata: {name: %[1]s.example.com}, spec: {
		group: example.com, scope: Namespaced, names: {plural: %[1]s, kind: %[1]s}, versions: [
		{name: v1, served: true, storage: true, schema: &schema {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}},
		{name: v2, served: true, storage: false, schema: *schema}]}}`, plural), made))
	write(c.cluster, plan.Create, made)
	c.eventually("it is established", func() bool {
		stored := view.Lookup[*crd](c.view, "", made.Name)
		return stored != nil && apihelpers.IsCRDConditionTrue(stored, apiextensionsv1.Established)
	})
}

func (c extended) definitions() dynamic.ResourceInterface {
	return c.client.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
}

func (c extended) redefine(plural, patch string) {
	must.Get(c.definitions().Patch(c.t.Context(), plural+".example.com", types.JSONPatchType, must.Get(yaml.YAMLToJSON([]byte(patch))), metav1.PatchOptions{}))
}

func (c extended) things(plural, version string) dynamic.ResourceInterface {
	return c.client.Resource(schema.GroupVersionResource{Group: "example.com", Version: version, Resource: plural}).Namespace("default")
}

func (c extended) makeThing(plural, name string) error {
	return errorOf(c.things(plural, "v1").Create(c.t.Context(), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": plural, "metadata": map[string]any{"name": name},
	}}, create))
}

func TestChangedSchemaEndsWatchesAndDefaultsStoredObjects(t *testing.T) {
	c := startExtended(t)
	c.defineThing("things")
	changes := must.Get(c.things("things", "v2").Watch(t.Context(), list))
	must.Do(c.makeThing("things", "a"))
	event := <-changes.ResultChan()
	wantEqual(t, "the event", event.Type, watch.Added)
	wantEqual(t, "its version", event.Object.GetObjectKind().GroupVersionKind().Version, "v2")

	c.redefine("things", `[{op: add, path: /spec/versions/0/schema/openAPIV3Schema/properties/size/default, value: 7}]`)
	for event := range changes.ResultChan() {
		t.Errorf("the watch went on with %v", event)
	}
	wantEqual(t, "the size", must.Get(c.things("things", "v1").Get(t.Context(), "a", get)).Object["size"], any(int64(7)))
}

func TestBrokenDefinitionAffectsNoOther(t *testing.T) {
	c := startExtended(t)
	c.defineThing("broken")
	c.defineThing("sound")
	must.Do(c.makeThing("broken", "a"))
	c.redefine("broken", `[{op: add, path: /spec/conversion, value: {strategy: Webhook, webhook: {
		conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: absent}}}}}]`)
	wantRefusal(t, errorOf(c.things("broken", "v2").Get(t.Context(), "a", get)), "", "conversion webhook for example.com/v1, Kind=broken failed")
	must.Get(c.things("broken", "v1").Get(t.Context(), "a", get))
	must.Do(c.makeThing("sound", "a"))
	must.Get(c.OpenAPISchema())

	must.Do(c.definitions().Delete(t.Context(), "broken.example.com", remove))
	c.eventually("it is gone", func() bool { return view.Lookup[*crd](c.view, "", "broken.example.com") == nil })
}

func TestNoObjectOutlivesItsDefinition(t *testing.T) {
	c := startExtended(t)
	nothingLeft := func() (nothing bool) {
		must.Do(c.view.WaitFor(t.Context(), c.store.Revision()))
		c.view.Read(func(r *view.Reader) { nothing = len(view.All[*crd](r))+len(r.OfKind("things.example.com", "")) == 0 })
		return nothing
	}
	for round := range 5 {
		c.defineThing("things")
		must.Do(c.makeThing("things", "first"))
		race(30, func(i int) error {
			if i == 6*round {
				must.Do(c.definitions().DeleteCollection(t.Context(), remove, list))
			}
			return c.makeThing("things", fmt.Sprint("t", i))
		})
		c.eventually("nothing is left", nothingLeft)
	}
	c.defineThing("things")
	must.Do(c.makeThing("things", "held"))
	must.Get(c.things("things", "v1").Patch(t.Context(), "held", types.MergePatchType, []byte(`{"metadata":{"finalizers":["a/b"]}}`), metav1.PatchOptions{}))
	must.Do(c.definitions().Delete(t.Context(), "things.example.com", remove))
	c.redefine("things", `[{op: remove, path: /metadata/finalizers}]`)
	c.eventually("nothing is left after the finalizer was lifted", nothingLeft)
	wantRefusal(t, c.makeThing("things", "late"), metav1.StatusReasonNotFound, "")
}
