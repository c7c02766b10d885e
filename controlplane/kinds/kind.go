// Package kinds declares what is particular to each kind of the API: its names,
// defaults, validation, table and subresources. It does no I/O.
package kinds

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Kind is one stored kind. A function is nil only where its comment says so.
type Kind struct {
	GroupVersion schema.GroupVersion
	// Name is like "Deployment", and Resource like "deployments".
	Name, Resource         string
	ShortNames, Categories []string
	Namespaced             bool
	New, NewList           func() runtime.Object

	// Default fills in what the sender left out. It runs on every request body.
	Default func(object runtime.Object)
	// Rules govern writes to the object itself.
	Rules Rules
	// Subresources maps a name such as "status" to the rules for writes through it.
	Subresources map[string]Rules
	// Scale is nil for a kind with no scale subresource.
	Scale *Scale
	// Fields returns what field selectors can match, name and namespace included.
	Fields func(object runtime.Object) fields.Set
	// GracePeriod is nil for a kind that is deleted at once. It returns the
	// seconds that the object gets, given those asked for, if any.
	GracePeriod func(object runtime.Object, asked *int64) int64

	Habits

	Columns []metav1.TableColumnDefinition
	Cells   func(object runtime.Object) []any
}

// Habits are the ways in which Kubernetes treats a kind unlike the rest, and that clients rely on.
type Habits struct {
	// CreatedByUpdate lets a PUT make an object that does not exist.
	CreatedByUpdate bool
	// NeedsResourceVersion refuses an update that names none.
	NeedsResourceVersion bool
	// OrphansByDefault keeps the dependents when a client's deletion names no policy.
	OrphansByDefault bool
	// ReturnedOnDelete answers a deletion with the object, not a Status.
	ReturnedOnDelete bool
	// DeletedOneByOne leaves out the verb deletecollection.
	DeletedOneByOne bool
	// Deprecation is a warning for every request.
	Deprecation string
}

// Rules govern one way of writing an object. Old is nil on creation.
type Rules struct {
	// Prepare resets what this way may not change, and sets the generation.
	Prepare  func(object, old runtime.Object)
	Validate func(object, old runtime.Object) field.ErrorList
	Warnings func(object, old runtime.Object) []string
}

// Scale reads and writes a kind's replica count.
type Scale struct {
	Get func(object runtime.Object) (wanted, current int32, selector string)
	Set func(object runtime.Object, wanted int32)
}
