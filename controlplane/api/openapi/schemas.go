package openapi

import (
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

// Schemas returns what server-side apply knows of each kind. It loads in the
// background, so that the server does not wait for it to start.
var Schemas = sync.OnceValue(func() managedfields.TypeConverter {
	load := sync.OnceValues(loadSchemas)
	go func() { _, _ = load() }() // each user gets the error
	return loading(load)
})

func loadSchemas() (managedfields.TypeConverter, error) {
	var schemas map[string]*spec.Schema
	if err := readJSON("schemas.json", &schemas); err != nil {
		return nil, fmt.Errorf("read the built-in schemas: %w", err)
	}
	return managedfields.NewTypeConverter(schemas, false)
}

type loading func() (managedfields.TypeConverter, error)

func (load loading) ObjectToTyped(object runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	converter, err := load()
	if err != nil {
		return nil, err
	}
	return converter.ObjectToTyped(object, options...)
}

func (load loading) TypedToObject(value *typed.TypedValue) (runtime.Object, error) {
	converter, err := load()
	if err != nil {
		return nil, err
	}
	return converter.TypedToObject(value)
}
