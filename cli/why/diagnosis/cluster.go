package diagnosis

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Object is anything from the API, with its kind filled in.
type Object interface {
	metav1.Object
	runtime.Object
}

// Cluster is what has been fetched.
type Cluster struct {
	Now     time.Time
	Objects []Object
	// Warnings are the events of that type.
	Warnings []corev1.Event
	// Listeners has a pod's open TCP ports, if they are known.
	Listeners map[types.UID][]netip.AddrPort
	// Hidden has the kinds that the user may not list.
	Hidden []string
	// Flags are what kubectl needs to reach the same cluster.
	Flags []string
}

// An exam is a Cluster, indexed, and how far its diagnosis has got.
type exam struct {
	*Cluster
	target   Object
	byUID    map[types.UID]Object
	byName   map[[3]string]Object
	byType   map[shelf][]Object
	byLabel  map[[3]string][]*corev1.Pod
	children map[types.UID][]Object
	warnings map[types.UID][]*corev1.Event
	examined map[Object][]Finding
	samples  map[litter]*corev1.Pod
	unseen   []*corev1.Pod
}

type shelf struct {
	of        reflect.Type
	namespace string
}

func newExam(cluster *Cluster) *exam {
	e := &exam{
		Cluster: cluster, byUID: map[types.UID]Object{}, byName: map[[3]string]Object{}, byType: map[shelf][]Object{},
		byLabel: map[[3]string][]*corev1.Pod{}, children: map[types.UID][]Object{}, warnings: map[types.UID][]*corev1.Event{},
		examined: map[Object][]Finding{}, samples: map[litter]*corev1.Pod{},
	}
	for _, object := range cluster.Objects {
		namespace := object.GetNamespace()
		e.byUID[object.GetUID()], e.byName[[3]string{kindOf(object), namespace, object.GetName()}] = object, object
		for _, scope := range slices.Compact([]string{"", namespace}) {
			at := shelf{reflect.TypeOf(object), scope}
			e.byType[at] = append(e.byType[at], object)
		}
		if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
			e.children[owner.UID] = append(e.children[owner.UID], object)
		}
		if pod, ok := object.(*corev1.Pod); ok && active(pod) {
			for key, value := range pod.Labels {
				at := [3]string{namespace, key, value}
				e.byLabel[at] = append(e.byLabel[at], pod)
			}
		}
	}
	for i := range cluster.Warnings {
		event := &cluster.Warnings[i]
		e.warnings[event.InvolvedObject.UID] = append(e.warnings[event.InvolvedObject.UID], event)
	}
	return e
}

func only[T Object](objects []Object) (kept []T) {
	for _, object := range objects {
		if typed, ok := object.(T); ok {
			kept = append(kept, typed)
		}
	}
	return kept
}

// all lists a kind in a namespace, or with "" in every one.
func all[T Object](e *exam, namespace string) []T {
	return only[T](e.byType[shelf{reflect.TypeFor[T](), namespace}])
}

func named[T Object](e *exam, namespace, name string) T {
	object, _ := e.byName[[3]string{reflect.TypeFor[T]().Elem().Name(), namespace, name}].(T)
	return object
}

func kindOf(object Object) string { return object.GetObjectKind().GroupVersionKind().Kind }
func nameOf(object Object) string { return kindOf(object) + "/" + object.GetName() }

func (e *exam) controller(object Object) Object {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		return e.byUID[owner.UID]
	}
	return nil
}

// workload returns the object whose template the user would change, which for a bare pod is the pod.
func (e *exam) workload(object Object) Object {
	for range 2 { // a pod's ReplicaSet or Job, and then its Deployment or CronJob
		if owner := e.controller(object); templateOf(owner) != nil {
			object = owner
		}
	}
	return object
}

// podsOf lists the active pods of a workload.
func (e *exam) podsOf(workload Object) []*corev1.Pod {
	pods := only[*corev1.Pod](e.children[workload.GetUID()])
	for _, set := range only[*appsv1.ReplicaSet](e.children[workload.GetUID()]) {
		pods = append(pods, only[*corev1.Pod](e.children[set.UID])...)
	}
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !active(pod) })
}

// selected lists the active pods that have all the labels.
func (e *exam) selected(namespace string, selector labels.Set) (pods []*corev1.Pod) {
	for key, value := range selector {
		if having := e.byLabel[[3]string{namespace, key, value}]; pods == nil || len(having) < len(pods) {
			if pods = having; pods == nil {
				return nil
			}
		}
	}
	matcher := selector.AsSelectorPreValidated()
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !matcher.Matches(labels.Set(pod.Labels)) })
}

func templateOf(object Object) *corev1.PodTemplateSpec {
	switch object := object.(type) {
	case *appsv1.Deployment:
		return &object.Spec.Template
	case *appsv1.ReplicaSet:
		return &object.Spec.Template
	case *appsv1.StatefulSet:
		return &object.Spec.Template
	case *appsv1.DaemonSet:
		return &object.Spec.Template
	case *corev1.ReplicationController:
		return object.Spec.Template
	case *batchv1.Job:
		return &object.Spec.Template
	case *batchv1.CronJob:
		return &object.Spec.JobTemplate.Spec.Template
	}
	return nil
}

// warning returns the object's latest warning whose "REASON: MESSAGE" starts with the prefix, or nil.
func (e *exam) warning(object Object, container, prefix string) (latest *corev1.Event) {
	for _, event := range e.warnings[object.GetUID()] {
		fits := strings.HasPrefix(event.Reason+": "+event.Message, prefix) &&
			(container == "" || strings.HasSuffix(event.InvolvedObject.FieldPath, "{"+container+"}"))
		if fits && (latest == nil || !event.LastTimestamp.Before(&latest.LastTimestamp)) {
			latest = event
		}
	}
	return latest
}

func (e *exam) since(t metav1.Time) time.Duration { return e.Now.Sub(t.Time) }
