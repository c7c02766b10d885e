package balance

import (
	"cmp"
	"iter"
	"reflect"
	"slices"
)

// Table holds the frontend in force for each key, and what has changed since it
// was last asked. The cost of a change does not depend on the table's size.
type Table struct {
	owned map[string][]Frontend
	// claims holds each key's frontends, the one in force first.
	claims map[Key][]claim
	// before holds what was in force for the keys that were touched.
	before map[Key]*Frontend
}

type claim struct {
	owner    string
	frontend *Frontend
}

// Change is a frontend before and after. Nil is none.
type Change struct {
	Key      Key
	Old, New *Frontend
}

// NewTable returns an empty table.
func NewTable() *Table {
	return &Table{owned: map[string][]Frontend{}, claims: map[Key][]claim{}, before: map[Key]*Frontend{}}
}

// Set replaces the frontends of an owner, such as a Service or a pod.
func (t *Table) Set(owner string, frontends []Frontend) {
	for _, f := range t.owned[owner] {
		t.touch(f.Key)
		t.claims[f.Key] = slices.DeleteFunc(t.claims[f.Key], func(c claim) bool { return c.owner == owner })
		if len(t.claims[f.Key]) == 0 {
			delete(t.claims, f.Key)
		}
	}
	delete(t.owned, owner)
	for i, f := range frontends {
		t.owned[owner] = frontends
		t.touch(f.Key)
		t.claims[f.Key] = append(t.claims[f.Key], claim{owner, &frontends[i]})
		// Every node must pick the same winner, whatever order it heard of them in.
		slices.SortStableFunc(t.claims[f.Key], func(a, b claim) int {
			return cmp.Or(cmp.Compare(a.frontend.Kind, b.frontend.Kind), cmp.Compare(a.owner, b.owner))
		})
	}
}

func (t *Table) touch(key Key) {
	if _, ok := t.before[key]; !ok {
		t.before[key] = t.Get(key)
	}
}

// Get returns the frontend in force for a key, or nil.
func (t *Table) Get(key Key) *Frontend {
	if claims := t.claims[key]; len(claims) > 0 {
		return claims[0].frontend
	}
	return nil
}

// All yields the frontends in force.
func (t *Table) All() iter.Seq[*Frontend] {
	return func(yield func(*Frontend) bool) {
		for _, claims := range t.claims {
			if !yield(claims[0].frontend) {
				return
			}
		}
	}
}

// Changes returns what differs from the last call.
func (t *Table) Changes() []Change {
	var changes []Change
	for key, old := range t.before {
		if now := t.Get(key); !reflect.DeepEqual(old, now) {
			changes = append(changes, Change{key, old, now})
		}
	}
	t.before = map[Key]*Frontend{}
	return changes
}
