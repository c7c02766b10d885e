package streams

import (
	"cmp"
	"net/url"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
)

// query reads a request's options, and keeps the first fault.
type query struct {
	url.Values
	fault error
}

func (q *query) flag(name string) (set bool) {
	values := q.Values[name]
	q.fault = cmp.Or(q.fault, runtime.Convert_Slice_string_To_bool(&values, &set, nil))
	return set
}

// number returns nil for an option that is absent.
func (q *query) number(name string, least int64) *int64 {
	if !q.Has(name) {
		return nil
	}
	number, err := strconv.ParseInt(q.Get(name), 10, 64)
	if err != nil || number < least {
		q.refuse("%s is %q; it must be a whole number, at least %d", name, q.Get(name), least)
	}
	return &number
}

func (q *query) refuse(format string, args ...any) {
	q.fault = cmp.Or(q.fault, badRequest(format, args...))
}
