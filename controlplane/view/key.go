package view

import (
	"cmp"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Object is a pointer to an API type, or to a struct that embeds ObjectMeta.
type Object = metav1.Object

// AnyKind stands for every kind.
const AnyKind = "*"

// Key names an object. Kind is the name of its Go type, as in an owner reference, or of its definition.
type Key struct {
	Kind, Namespace, Name string
}

// KindOf returns the kind of the pointer type T.
func KindOf[T Object]() string {
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Pointer {
		return t.Elem().Name()
	}
	return AnyKind
}

// KeyFor returns the key of the named T.
func KeyFor[T Object](namespace, name string) Key { return Key{KindOf[T](), namespace, name} }

// KeyOf returns the key of an object.
func KeyOf(object Object) Key {
	if custom, is := object.(*Custom); is {
		return Key{custom.Definition, custom.Namespace, custom.Name}
	}
	return Key{reflect.TypeOf(object).Elem().Name(), object.GetNamespace(), object.GetName()}
}

func (k Key) String() string {
	if k.Namespace == "" {
		return k.Kind + " " + k.Name
	}
	return k.Kind + " " + k.Namespace + "/" + k.Name
}

func compareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
