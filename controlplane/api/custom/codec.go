package custom

import (
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
)

// bodies reads and writes requests' bodies. It converts nothing: each version has a store of its own.
type bodies struct {
	runtime.NegotiatedSerializer
	model *model
}

func (b bodies) DecoderToVersion(decoder runtime.Decoder, _ runtime.GroupVersioner) runtime.Decoder {
	return bodyDecoder{decoder, b.model}
}

// A bodyDecoder prunes and defaults. Over a strict decoder it reports what it pruned.
type bodyDecoder struct {
	runtime.Decoder
	model *model
}

func (d bodyDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	decoded, kind, err := d.Decoder.Decode(data, defaults, into)
	object, isCustom := decoded.(*unstructured.Unstructured)
	lax, isLax := runtime.AsStrictDecodingError(err)
	if !isCustom || err != nil && !isLax {
		return decoded, kind, err
	}
	unknown, err := d.model.prune(object, false)
	if err != nil {
		return nil, kind, err
	}
	d.model.Default(object)
	var complaints []error
	if isLax {
		complaints = lax.Errors()
	}
	if reader, can := d.Decoder.(interface{ IsStrict() bool }); can && reader.IsStrict() {
		for _, path := range unknown {
			complaints = append(complaints, fmt.Errorf(`unknown field "%s"`, path))
		}
	}
	if len(complaints) > 0 {
		return object, kind, runtime.NewStrictDecodingError(complaints)
	}
	return object, kind, nil
}

// A storageCodec keeps the objects of one served version as JSON in the storage version.
// It reads them by today's schema, so they get defaults that were added after they were written.
type storageCodec struct {
	model          *model
	served, stored schema.GroupVersion
}

func (c storageCodec) Identifier() runtime.Identifier {
	return runtime.Identifier(c.model.crd.Name + "/" + c.stored.Version)
}

func (c storageCodec) Encode(object runtime.Object, w io.Writer) error {
	converted, err := c.model.convert(object.(*unstructured.Unstructured).DeepCopy(), c.stored)
	if err != nil {
		return err
	}
	return unstructured.UnstructuredJSONScheme.Encode(converted, w)
}

func (c storageCodec) Decode(data []byte, _ *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object := &unstructured.Unstructured{}
	if err := json.Unmarshal(data, &object.Object); err != nil {
		return nil, nil, err
	}
	kind := object.GroupVersionKind()
	if _, err := c.model.prune(object, true); err != nil {
		return nil, nil, err
	}
	c.model.Default(object)
	if kind.GroupVersion() != c.served {
		var err error
		if object, err = c.model.convert(object, c.served); err != nil {
			return nil, nil, err
		}
	}
	if target, given := into.(*unstructured.Unstructured); given {
		target.Object = object.Object
		return target, &kind, nil
	}
	return object, &kind, nil
}
