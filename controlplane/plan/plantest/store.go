package plantest

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"coracle/controlplane/kinds"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Namespace holds the namespaced objects that name no other.
const Namespace = "default"

func kindNamed(name string) *kinds.Kind {
	return kinds.All()[slices.IndexFunc(kinds.All(), func(kind *kinds.Kind) bool { return kind.Name == name })]
}

func keyFor[O view.Object](name string) view.Key {
	key := view.Key{Kind: view.KindOf[O](), Name: name}
	if kindNamed(key.Kind).Namespaced {
		key.Namespace = Namespace
	}
	return key
}

func clone[O view.Object](object O) O { return any(object).(runtime.Object).DeepCopyObject().(O) }

// Put lays YAML documents over the named object, or over a new one, and stores it
// with its defaults and unchecked. A new object's UID is its name, unless given.
func Put[O view.Object](c *Cluster, name string, layers ...string) {
	c.t.Helper()
	key := keyFor[O](name)
	kind := kindNamed(key.Kind)
	object := kind.New().(view.Object)
	if old := c.stored(key); old != nil {
		object = clone(old)
	} else {
		object.SetNamespace(key.Namespace)
		object.SetName(name)
		object.SetUID(types.UID(name))
		object.SetCreationTimestamp(metav1.NewTime(c.Now))
	}
	for _, layer := range layers {
		if err := yaml.UnmarshalStrict([]byte(layer), object); err != nil {
			c.t.Fatalf("%s: %v", key, err)
		}
	}
	object.SetGeneration(object.GetGeneration() + 1)
	kind.Default(object.(runtime.Object))
	c.store(object)
}

// Create stores a new object as a user would, under its kind's rules.
func (c *Cluster) Create(object view.Object) {
	c.t.Helper()
	if kindNamed(view.KeyOf(object).Kind).Namespaced {
		object.SetNamespace(Namespace)
	}
	if !c.write(plan.Write{Verb: plan.Create, Object: object}) {
		c.t.Fatalf("%s exists", view.KeyOf(object))
	}
}

// Edit changes the named object as a user would, under its kind's rules.
func Edit[O view.Object](c *Cluster, name string, change func(O)) {
	c.t.Helper()
	object := clone(Get[O](c, name))
	change(object)
	c.write(plan.Write{Verb: plan.Update, Object: object})
}

// Remove asks for an object's deletion, with the default options.
func (c *Cluster) Remove(object view.Object) {
	c.delete(c.stored(view.KeyOf(object)), metav1.DeleteOptions{})
}

// Get returns the named object, or nil.
func Get[O view.Object](c *Cluster, name string) O {
	object, _ := c.stored(keyFor[O](name)).(O)
	return object
}

// All returns every object of a kind that the view holds.
func All[O view.Object](c *Cluster) (objects []O) {
	c.View.Read(func(r *view.Reader) { objects = view.All[O](r) })
	return objects
}

// Names returns the sorted names of a kind's objects that are not being deleted.
func Names[O view.Object](c *Cluster) (names []string) {
	for _, object := range All[O](c) {
		if object.GetDeletionTimestamp() == nil {
			names = append(names, object.GetName())
		}
	}
	return names
}

// Delete asks for the named object's deletion, if it exists.
func Delete[O view.Object](c *Cluster, name string, options metav1.DeleteOptions) {
	if object := c.stored(keyFor[O](name)); object != nil {
		c.delete(object, options)
	}
}

func (c *Cluster) stored(key view.Key) (object view.Object) {
	for _, change := range slices.Backward(c.unseen) {
		if change.Key == key {
			return change.Object
		}
	}
	c.View.Read(func(r *view.Reader) { object = r.Object(key) })
	return object
}

// store removes an object whose deletion nothing holds up any more.
func (c *Cluster) store(object view.Object) {
	c.revision++
	object.SetResourceVersion(strconv.Itoa(c.revision))
	namespace, _ := object.(*corev1.Namespace)
	held := len(object.GetFinalizers()) > 0 || namespace != nil && len(namespace.Spec.Finalizers) > 0
	change := view.Change{Key: view.KeyOf(object)}
	if grace := object.GetDeletionGracePeriodSeconds(); grace == nil || *grace > 0 || held {
		change.Object = c.encoded(object)
	}
	before := c.stored(change.Key)
	if c.unseen = append(c.unseen, change); !c.Lagging {
		c.catchUp(len(c.unseen))
	}
	if c.Stored != nil {
		c.Stored(c.author, before, change.Object)
	}
}

// encoded returns a copy that has been through the store's encoding, which rounds times to seconds.
func (c *Cluster) encoded(object view.Object) view.Object {
	type message interface {
		Marshal() ([]byte, error)
		Unmarshal([]byte) error
	}
	copied := kindNamed(view.KeyOf(object).Kind).New()
	data, err := object.(message).Marshal()
	if err == nil {
		err = copied.(message).Unmarshal(data)
	}
	if err != nil {
		c.t.Fatalf("%s: %v", view.KeyOf(object), err)
	}
	return copied.(view.Object)
}

// named gives an object the name that the API would generate, if it has none.
func (c *Cluster) named(object view.Object) view.Object {
	if object.GetName() == "" {
		object = clone(object)
		object.SetName(fmt.Sprintf("%s%05d", object.GetGenerateName(), c.revision))
	}
	return object
}

// write reports false for a lost race, and fails the test for a refusal.
func (c *Cluster) write(w plan.Write) bool {
	c.t.Helper()
	key := view.KeyOf(w.Object)
	old := c.stored(key)
	switch {
	case w.Verb == plan.Remember:
		c.View.Put(w.Object)
	case w.Verb == plan.Forget:
		c.View.Remove(key)
	case w.Verb == plan.Create && old == nil:
		object := clone(w.Object)
		object.SetUID(types.UID(fmt.Sprint("uid-", c.revision)))
		object.SetCreationTimestamp(metav1.NewTime(c.Now))
		c.storeChecked(object, nil, kindNamed(key.Kind).Rules)
	case w.Verb == plan.Create || old == nil || old.GetUID() != w.Object.GetUID():
		return false
	default:
		return c.change(w, old)
	}
	return true
}

func (c *Cluster) change(w plan.Write, old view.Object) bool {
	c.t.Helper()
	kind := kindNamed(view.KeyOf(old).Kind)
	switch {
	case w.Verb == plan.Delete:
		if pre := w.Options.Preconditions; pre != nil && pre.ResourceVersion != nil && *pre.ResourceVersion != old.GetResourceVersion() {
			return false
		}
		c.delete(old, w.Options)
	case w.Verb == plan.Bind:
		pod := clone(old).(*corev1.Pod)
		if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
			return false
		}
		pod.Spec.NodeName, pod.Status.NominatedNodeName = w.Object.(*corev1.Pod).Spec.NodeName, ""
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(c.Now)}}
		c.store(pod)
	case old.GetResourceVersion() != w.Object.GetResourceVersion():
		return false
	case w.Verb == plan.Update:
		c.storeChecked(clone(w.Object), old, kind.Rules)
	case w.Verb == plan.UpdateStatus:
		c.storeChecked(clone(w.Object), old, kind.Subresources["status"])
	default:
		c.store(clone(w.Object))
	}
	return true
}

func (c *Cluster) storeChecked(object, old view.Object, rules kinds.Rules) {
	c.t.Helper()
	kind, next := kindNamed(view.KeyOf(object).Kind), object.(runtime.Object)
	var previous runtime.Object
	if old != nil {
		previous = clone(old).(runtime.Object)
		kind.Default(previous) // as the API does on decoding
	}
	kind.Default(next)
	if c.Admission {
		c.admit(kind, object, old)
	}
	rules.Prepare(next, previous)
	if faults := rules.Validate(next, previous); len(faults) > 0 {
		c.t.Fatalf("the API would refuse %s: %v", view.KeyOf(object), faults)
	}
	c.store(object)
}

func (c *Cluster) delete(object view.Object, options metav1.DeleteOptions) {
	object = clone(object)
	if policy := options.PropagationPolicy; policy != nil && *policy != metav1.DeletePropagationBackground {
		finalizer := metav1.FinalizerOrphanDependents
		if *policy == metav1.DeletePropagationForeground {
			finalizer = metav1.FinalizerDeleteDependents
		}
		if !slices.Contains(object.GetFinalizers(), finalizer) {
			object.SetFinalizers(append(object.GetFinalizers(), finalizer))
		}
	}
	if namespace, is := object.(*corev1.Namespace); is {
		namespace.Status.Phase = corev1.NamespaceTerminating
	}
	var grace int64
	if period := kindNamed(view.KeyOf(object).Kind).GracePeriod; period != nil {
		grace = period(object.(runtime.Object), options.GracePeriodSeconds)
	}
	object.SetDeletionTimestamp(new(metav1.NewTime(c.Now)))
	object.SetDeletionGracePeriodSeconds(&grace)
	c.store(object)
}
