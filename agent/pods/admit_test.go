package pods

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"coracle/proto"
)

func asking(cpu string, ports ...corev1.ContainerPort) demand {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), "example.com/dongle": resource.MustParse("1")}
	return demandOf(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
		{Ports: ports, Resources: corev1.ResourceRequirements{Requests: requests}},
	}}})
}

func TestAdmission(t *testing.T) {
	room := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourcePods: resource.MustParse("2")}
	port := func(ip string, protocol corev1.Protocol) demand {
		return asking("0", corev1.ContainerPort{HostIP: ip, HostPort: 80, Protocol: protocol})
	}
	for name, c := range map[string]struct {
		pod    demand
		others []demand
		want   string
	}{
		"an exact fit":             {asking("1500m"), []demand{asking("500m")}, ""},
		"too much CPU":             {asking("1501m"), []demand{asking("500m")}, "OutOfcpu"},
		"no CPU on a crowded node": {asking("0"), []demand{asking("3")}, ""},
		"too many pods":            {asking("0"), []demand{asking("0"), asking("0")}, "OutOfpods"},
		"a taken port":             {port("10.0.0.1", "TCP"), []demand{port("", "TCP")}, "NodePorts"},
		"another protocol":         {port("", "UDP"), []demand{port("", "TCP")}, ""},
		"another address":          {port("10.0.0.1", "TCP"), []demand{port("10.0.0.2", "TCP")}, ""},
	} {
		got := ""
		if failure := admit(c.pod, c.others, room); failure != nil {
			got = failure.Reason
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestExpectedPorts(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
		{Name: "a", Ports: []corev1.ContainerPort{{ContainerPort: 1, Protocol: "TCP"}, {ContainerPort: 2, Protocol: "UDP"}}},
		{Name: "b", Ports: []corev1.ContainerPort{{ContainerPort: 3, Protocol: "TCP"}}},
	}}}
	pod.Labels = map[string]string{"app": "web"}
	targeting := func(port int32, selector map[string]string) *proto.Service {
		return &proto.Service{Selector: selector, Ports: []*proto.ServicePort{{Protocol: "TCP", TargetPort: port}}}
	}
	services := []*proto.Service{targeting(3, pod.Labels), targeting(4, pod.Labels), targeting(5, map[string]string{"app": "db"}), targeting(6, nil)}
	if got := expectedPorts(pod, &pod.Spec.Containers[0], services); !slices.Equal(got, []int32{1, 4}) {
		t.Errorf("got %v", got)
	}
}
