package validation

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// PathSegmentName accepts any name that can stand in a URL's path.
func PathSegmentName(name string, prefix bool) []string {
	if prefix {
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}

// Metadata checks what every kind has.
func Metadata(object metav1.Object, namespaced bool, names apivalidation.ValidateNameFunc) (errs field.ErrorList) {
	p := root(&errs).at("metadata")
	p.add(apivalidation.ValidateObjectMetaAccessor(object, namespaced, names, p.path)...)
	return errs
}

// MetadataUpdate checks that what identifies an object stays the same.
func MetadataUpdate(object, old metav1.Object) (errs field.ErrorList) {
	p := root(&errs).at("metadata")
	p.add(apivalidation.ValidateObjectMetaAccessorUpdate(object, old, p.path)...)
	return errs
}

func namespaceFinalizer(p place, name *corev1.FinalizerName) {
	standard := []corev1.FinalizerName{corev1.FinalizerKubernetes, metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	p.is(string(*name), labelKey)
	p.invalidIf(!strings.Contains(string(*name), "/") && !slices.Contains(standard, *name), *name,
		"name is neither a standard finalizer name nor is it fully qualified")
}

// embeddedMetadata checks the metadata of a template.
func embeddedMetadata(p place, meta *metav1.ObjectMeta) {
	p.at("labels").labels(meta.Labels)
	p.add(apivalidation.ValidateAnnotations(meta.Annotations, p.at("annotations").path)...)
}
