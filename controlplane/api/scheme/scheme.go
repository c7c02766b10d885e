// Package scheme knows the types that the API speaks, and how each is encoded,
// defaulted and converted. A stored kind is handled in the version that it is
// stored in: there are no internal types.
package scheme

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"coracle/controlplane/kinds"
)

var (
	// Scheme holds every type of the API.
	Scheme = build()
	// Codecs reads and writes the bodies of requests.
	Codecs = serializer.NewCodecFactory(Scheme,
		serializer.WithStreamingCollectionEncodingToJSON(), serializer.WithStreamingCollectionEncodingToProtobuf())
)

// StorageCodec reads and writes a kind's objects in the store, as protobuf that names its version.
func StorageCodec(kind *kinds.Kind) runtime.Codec {
	wire := protobuf.NewSerializer(Scheme, Scheme)
	return runtime.NewCodec(
		runtime.WithVersionEncoder{Version: kind.GroupVersion, Encoder: wire, ObjectTyper: Scheme},
		storedDecoder{runtime.WithoutVersionDecoder{Decoder: wire}})
}

type storedDecoder struct{ runtime.Decoder }

func (d storedDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := d.Decoder.Decode(data, defaults, into)
	// Protobuf has no place for the kind of a claim template, which defaulting gives back.
	if _, hasTemplates := object.(*appsv1.StatefulSet); hasTemplates && err == nil {
		Scheme.Default(object)
	}
	return object, kind, err
}

// StorageRoot starts the key of every object. A key goes on with the resource,
// the namespace if there is one, and the name.
const StorageRoot = "/registry/"

// CustomPrefix comes before the resource in the key of a custom object, which is its definition's name.
const CustomPrefix = "custom/"

func build() *runtime.Scheme {
	s := runtime.NewScheme()
	for _, kind := range kinds.All() {
		add(s, kind.GroupVersion, kind.New(), kind.NewList())
		s.AddTypeDefaultingFunc(kind.New(), func(object any) { kind.Default(object.(runtime.Object)) })
		selectBy(s, kind.GroupVersion.WithKind(kind.Name), kind, func(label string) string { return label })
		switch kind.Name {
		case "Event":
			addEvents(s, kind)
		case "HorizontalPodAutoscaler":
			addAutoscalers(s, kind)
		}
	}
	add(s, corev1.SchemeGroupVersion, &corev1.Binding{}, &corev1.ComponentStatus{}, &corev1.ComponentStatusList{})
	add(s, autoscalingv1.SchemeGroupVersion, &autoscalingv1.Scale{})
	add(s, policyv1.SchemeGroupVersion, &policyv1.Eviction{})
	add(s, authenticationv1.SchemeGroupVersion,
		&authenticationv1.TokenRequest{}, &authenticationv1.TokenReview{}, &authenticationv1.SelfSubjectReview{})
	add(s, authorizationv1.SchemeGroupVersion,
		&authorizationv1.SubjectAccessReview{}, &authorizationv1.LocalSubjectAccessReview{},
		&authorizationv1.SelfSubjectAccessReview{}, &authorizationv1.SelfSubjectRulesReview{})
	add(s, metricsv1beta1.SchemeGroupVersion,
		&metricsv1beta1.NodeMetrics{}, &metricsv1beta1.NodeMetricsList{},
		&metricsv1beta1.PodMetrics{}, &metricsv1beta1.PodMetricsList{})
	return s
}

func add(s *runtime.Scheme, version schema.GroupVersion, objects ...runtime.Object) {
	if !s.Recognizes(version.WithKind(metav1.WatchEventKind)) {
		metav1.AddToGroupVersion(s, version)
	}
	s.AddKnownTypes(version, objects...)
}

// selectBy lets field selectors on a served kind name the fields of the stored one.
func selectBy(s *runtime.Scheme, served schema.GroupVersionKind, stored *kinds.Kind, rename func(string) string) {
	known := stored.Fields(stored.New())
	utilruntime.Must(s.AddFieldLabelConversionFunc(served, func(label, value string) (string, string, error) {
		if !known.Has(rename(label)) {
			return "", "", fmt.Errorf("field label not supported: %s", label)
		}
		return rename(label), value, nil
	}))
}

func addConversion[From, To any](s *runtime.Scheme, convert func(*From) To) {
	utilruntime.Must(s.AddConversionFunc(new(From), new(To), func(from, to any, _ conversion.Scope) error {
		*to.(*To) = convert(from.(*From))
		return nil
	}))
}

func convertEach[From, To any](items []From, convert func(*From) To) []To {
	converted := make([]To, len(items))
	for i := range items {
		converted[i] = convert(&items[i])
	}
	return converted
}
