package simulation

import (
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/kinds"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Create stores an object as a user would.
func (c *Cluster) Create(object view.Object) {
	c.t.Helper()
	if kindOf(object).Namespaced {
		object.SetNamespace(Namespace)
	}
	c.mustStore(plan.Write{Verb: plan.Create, Object: object})
}

// Delete deletes an object as a user would, leaving its dependents to whatever collects garbage.
func (c *Cluster) Delete(object view.Object) {
	c.t.Helper()
	c.mustStore(plan.Write{Verb: plan.Delete, Object: object})
}

// Edit changes the named object as a user would.
func Edit[T view.Object](c *Cluster, name string, change func(T)) {
	c.t.Helper()
	object := c.encoded(Get[T](c, name)).(T)
	change(object)
	c.mustStore(plan.Write{Verb: plan.Update, Object: object})
}

// List returns every T, sorted by name.
func List[T view.Object](c *Cluster) (objects []T) {
	c.view.Read(func(r *view.Reader) { objects = view.All[T](r) })
	return objects
}

// Get returns the named T, or nil.
func Get[T view.Object](c *Cluster, name string) (found T) {
	for _, object := range List[T](c) {
		if object.GetName() == name {
			return object
		}
	}
	return found
}

// Names returns the objects' names.
func Names[T view.Object](objects []T) []string {
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.GetName()
	}
	return names
}

func (c *Cluster) mustStore(write plan.Write) {
	c.t.Helper()
	if _, _, stored := c.store(write); !stored {
		c.t.Fatalf("cannot %s %s", write.Verb, view.KeyOf(write.Object))
	}
}

// store makes a write under the API's own rules for the kind, unless it has lost a race.
func (c *Cluster) store(write plan.Write) (before, after view.Object, stored bool) {
	object := write.Object
	if write.Verb == plan.Create && object.GetName() == "" {
		object.SetName(fmt.Sprintf("%s%05x", object.GetGenerateName(), c.Rand.IntN(1<<20)))
	}
	key := view.KeyOf(object)
	c.view.Read(func(r *view.Reader) { before = r.Object(key) })
	switch {
	case write.Verb == plan.Remember:
		after = object
	case write.Verb == plan.Forget:
	case write.Verb == plan.Create && before == nil:
		object.SetUID(types.UID("uid-" + strconv.Itoa(c.serial)))
		object.SetCreationTimestamp(metav1.NewTime(c.Now))
		after = c.admit(write, nil)
	case write.Verb == plan.Create || before == nil || before.GetUID() != object.GetUID():
		return nil, nil, false
	case write.Verb == plan.Delete:
		after = c.condemn(before, write.Options.GracePeriodSeconds)
	case before.GetResourceVersion() != object.GetResourceVersion():
		return nil, nil, false
	default:
		after = c.admit(write, before.(runtime.Object))
	}
	if after != nil {
		c.serial++
		after.SetResourceVersion(strconv.Itoa(c.serial))
		if grace := after.GetDeletionGracePeriodSeconds(); grace != nil && *grace == 0 && len(after.GetFinalizers()) == 0 {
			after = nil
		}
	}
	c.view.Apply(0, view.Change{Key: key, Object: after})
	return before, after, true
}

func (c *Cluster) admit(write plan.Write, old runtime.Object) view.Object {
	if write.Verb == plan.Bind {
		return write.Object
	}
	kind, object := kindOf(write.Object), c.encoded(write.Object).(runtime.Object)
	rules := kind.Rules
	if write.Verb == plan.UpdateStatus {
		rules = kind.Subresources["status"]
	}
	kind.Default(object)
	rules.Prepare(object, old)
	if errs := rules.Validate(object, old); len(errs) > 0 {
		c.t.Fatalf("%s %s: %v", write.Verb, view.KeyOf(write.Object), errs.ToAggregate())
	}
	return object.(view.Object)
}

func (c *Cluster) condemn(object view.Object, asked *int64) view.Object {
	var grace int64
	if period := kindOf(object).GracePeriod; period != nil {
		grace = period(object.(runtime.Object), asked)
	}
	object = c.encoded(object)
	if given := object.GetDeletionGracePeriodSeconds(); given == nil || grace < *given {
		object.SetDeletionGracePeriodSeconds(&grace)
		object.SetDeletionTimestamp(new(metav1.Unix(c.Now.Unix()+grace, 0)))
	}
	return object
}

// encoded returns a copy that has been through the store's encoding, which rounds times to seconds.
func (c *Cluster) encoded(object view.Object) view.Object {
	type message interface {
		Marshal() ([]byte, error)
		Unmarshal([]byte) error
	}
	copied := kindOf(object).New()
	data, err := object.(message).Marshal()
	if err == nil {
		err = copied.(message).Unmarshal(data)
	}
	if err != nil {
		c.t.Fatal(err)
	}
	return copied.(view.Object)
}

func kindOf(object view.Object) *kinds.Kind {
	all, name := kinds.All(), view.KeyOf(object).Kind
	return all[slices.IndexFunc(all, func(kind *kinds.Kind) bool { return kind.Name == name })]
}
