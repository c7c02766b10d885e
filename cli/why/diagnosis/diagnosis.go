// Package diagnosis finds what is wrong with objects that have been fetched, and
// the command that would fix it. It does no I/O.
package diagnosis

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A Finding is one cause, however many pods and objects suffer from it.
type Finding struct {
	Object    string   `json:"object"`
	Namespace string   `json:"namespace"`
	Reason    string   `json:"reason"`
	Problem   string   `json:"problem"`
	Cause     string   `json:"cause"`
	Details   []string `json:"details,omitempty"`
	Fix       string   `json:"fix"`
	// Others are the further objects that suffer from the cause.
	Others []string `json:"others,omitempty"`
	Pods   []string `json:"pods,omitempty"`
	// Log, if set, says whose last lines belong in the details.
	Log *Log `json:"-"`

	// root tells causes apart. Empty stands for the namespace and the cause's text.
	root string
	// passing marks what is no fault, or not yet, such as a pod that is starting.
	passing bool
}

// Log names one run of a container.
type Log struct {
	Pod       *corev1.Pod
	Container string
	Previous  bool
}

// Result is a diagnosis.
type Result struct {
	Findings []Finding
	// Notes are on what is under way or intended.
	Notes []string
	// Unseen are the pods whose listeners would tell more.
	Unseen []*corev1.Pod
}

// Of diagnoses the target, or with nil all that was fetched.
func Of(cluster *Cluster, target Object) Result {
	e := newExam(cluster)
	if target == nil {
		return e.conclude(append(each(e, all[*corev1.Node](e, "")), e.everything("")...))
	}
	e.target = cmp.Or(e.byUID[target.GetUID()], target)
	return e.conclude(e.examine(e.target))
}

// everything takes workloads first, so that a cause is listed under the object that has it.
func (e *exam) everything(namespace string) []Finding {
	var first, rest []Object
	for _, object := range e.Objects {
		_, isPod := object.(*corev1.Pod)
		switch {
		case namespace != "" && object.GetNamespace() != namespace, kindOf(object) == "Node", e.controller(object) != nil:
		case isPod || templateOf(object) != nil:
			first = append(first, object)
		default:
			rest = append(rest, object)
		}
	}
	return each(e, append(first, rest...))
}

func each[T Object](e *exam, objects []T) (found []Finding) {
	for _, object := range objects {
		found = append(found, e.examine(object)...)
	}
	return found
}

// examine looks at each object once, which also ends a circle of owners.
func (e *exam) examine(object Object) []Finding {
	found, done := e.examined[object]
	if !done {
		e.examined[object] = nil
		found = e.byKind(object)
		e.examined[object] = found
	}
	return slices.Clone(found)
}

func (e *exam) byKind(object Object) []Finding {
	if object.GetDeletionTimestamp() != nil {
		return e.deletion(object)
	}
	switch object := object.(type) {
	case *corev1.Pod:
		return e.pod(object)
	case *appsv1.Deployment:
		return append(e.deployment(object), e.autoscalersOf(object)...)
	case *appsv1.ReplicaSet, *appsv1.StatefulSet, *appsv1.DaemonSet, *corev1.ReplicationController:
		return append(e.podSet(object), e.autoscalersOf(object)...)
	case *batchv1.Job:
		return e.job(object)
	case *batchv1.CronJob:
		return e.cronJob(object)
	case *corev1.Service:
		return e.service(object)
	case *networkingv1.Ingress:
		return e.ingress(object)
	case *corev1.PersistentVolumeClaim:
		return e.claim(object)
	case *autoscalingv2.HorizontalPodAutoscaler:
		return e.autoscaler(object)
	case *policyv1.PodDisruptionBudget:
		return e.budget(object)
	case *corev1.Node:
		return e.node(object)
	case *unstructured.Unstructured:
		if kindOf(object) == "Namespace" {
			return e.everything(object.GetName())
		}
		return append(e.conditions(object), each(e, e.children[object.GetUID()])...)
	}
	return each(e, e.children[object.GetUID()])
}

// conclude merges the findings that share a root.
func (e *exam) conclude(found []Finding) Result {
	result := Result{Findings: []Finding{}, Unseen: e.unseen}
	place := map[string]int{}
	for _, f := range found {
		if f.passing {
			result.Notes = append(result.Notes, f.Object+": "+f.Problem)
			continue
		}
		root := cmp.Or(f.root, f.Namespace+" "+f.Cause)
		i, seen := place[root]
		if !seen {
			place[root], f.Pods = len(result.Findings), slices.Clone(f.Pods)
			result.Findings = append(result.Findings, f)
			continue
		}
		first := &result.Findings[i]
		first.Pods = append(first.Pods, f.Pods...)
		if f.Namespace != first.Namespace {
			first.Others = append(first.Others, f.Namespace+"/"+f.Object)
		} else if f.Object != first.Object {
			first.Others = append(first.Others, f.Object)
		}
	}
	for i := range result.Findings {
		f := &result.Findings[i]
		f.Pods, f.Others = distinct(f.Pods), distinct(f.Others)
	}
	result.Notes = distinct(result.Notes)
	return result
}

func distinct(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

// about makes the findings the object's.
func about(object Object, found ...Finding) []Finding {
	for i := range found {
		found[i].Object, found[i].Namespace = nameOf(object), object.GetNamespace()
	}
	return found
}

func note(object Object, text string) []Finding {
	return about(object, Finding{Problem: text, passing: true})
}

func faults(found []Finding) []Finding {
	return slices.DeleteFunc(slices.Clone(found), func(f Finding) bool { return f.passing })
}

// because gives the findings as the causes of the object's own problem.
func because(object Object, problem string, found []Finding) []Finding {
	found = faults(found)
	for i, f := range found {
		found[i].Problem = problem + ": " + f.Problem
		if f.Object != nameOf(object) {
			found[i].Problem = problem + ": " + f.Object + ": " + f.Problem
		}
	}
	return about(object, found...)
}
