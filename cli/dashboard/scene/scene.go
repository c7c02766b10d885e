// Package scene boils a cluster's objects down to what the dashboard shows, and
// tells the story of how one scene became the next. It does no I/O.
package scene

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"coracle/internal/nodeaddress"
	"coracle/internal/nodeready"
)

// Scene holds each part by a key: a node's name, or "Kind/namespace/name".
type Scene struct {
	Nodes     map[string]Node
	Pods      map[string]Pod
	Workloads map[string]Workload
}

// Node is a column of the board.
type Node struct {
	Address  string `json:"address"`
	Ready    bool   `json:"ready"`
	Cordoned bool   `json:"cordoned"`
	// CPU is in thousandths of a core, and Memory in MiB.
	CPU    int64 `json:"cpu"`
	Memory int64 `json:"memory"`
}

// Of returns the scene of some objects, in any order.
func Of(objects []any) Scene {
	s := Scene{map[string]Node{}, map[string]Pod{}, map[string]Workload{}}
	history := historyOf(objects)
	var pods []*corev1.Pod
	for _, object := range objects {
		switch object := object.(type) {
		case *corev1.Node:
			s.Nodes[object.Name] = nodeOf(object)
		case *corev1.Pod:
			pods = append(pods, object)
		case *appsv1.Deployment:
			s.Workloads[key("Deployment", object)] = deploymentOf(object)
		case *appsv1.StatefulSet:
			s.Workloads[key("StatefulSet", object)] = Workload{
				Ready: object.Status.ReadyReplicas, Desired: *object.Spec.Replicas, Revision: history.newest[object.UID],
			}
		case *appsv1.DaemonSet:
			s.Workloads[key("DaemonSet", object)] = Workload{
				Ready: object.Status.NumberReady, Desired: object.Status.DesiredNumberScheduled, Revision: history.newest[object.UID],
			}
		case *appsv1.ReplicaSet:
			if len(object.OwnerReferences) == 0 {
				s.Workloads[key("ReplicaSet", object)] = Workload{Ready: object.Status.ReadyReplicas, Desired: *object.Spec.Replicas}
			}
		case *corev1.ReplicationController:
			s.Workloads[key("ReplicationController", object)] = Workload{Ready: object.Status.ReadyReplicas, Desired: *object.Spec.Replicas}
		case *batchv1.Job:
			s.Workloads[key("Job", object)] = jobOf(object)
		}
	}
	for _, pod := range pods {
		node, known := s.Nodes[pod.Spec.NodeName]
		s.Pods[key("Pod", pod)] = podOf(pod, history, known && !node.Ready)
	}
	return s
}

type named interface {
	GetNamespace() string
	GetName() string
}

func key(kind string, object named) string { return Key(kind, object.GetNamespace(), object.GetName()) }

// Key names an object on the page.
func Key(kind, namespace, name string) string { return kind + "/" + namespace + "/" + name }

func nodeOf(node *corev1.Node) Node {
	return Node{
		Address: nodeaddress.Of(node), Ready: nodeready.Is(node), Cordoned: node.Spec.Unschedulable,
		CPU: node.Status.Capacity.Cpu().MilliValue(), Memory: node.Status.Capacity.Memory().Value() >> 20,
	}
}

// Changes returns the parts that differ, with nil for those that are gone.
func Changes[T comparable](before, after map[string]T) map[string]*T {
	changes := map[string]*T{}
	for key := range maps.Keys(before) {
		if _, kept := after[key]; !kept {
			changes[key] = nil
		}
	}
	for key, part := range after {
		if old, known := before[key]; !known || old != part {
			changes[key] = new(part)
		}
	}
	return changes
}
