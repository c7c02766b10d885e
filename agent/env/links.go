package env

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"coracle/proto"
)

// Links returns the variables by which a pod finds the API server and, unless
// it turns them off, the Services of its own namespace.
func Links(pod *corev1.Pod, services func(namespace string) []*proto.Service) Variables {
	links := Variables{}
	for _, service := range services(metav1.NamespaceDefault) {
		if service.Name == "kubernetes" {
			links.describe(service)
		}
	}
	if ptr.Deref(pod.Spec.EnableServiceLinks, true) {
		for _, service := range services(pod.Namespace) {
			links.describe(service)
		}
	}
	return links
}

func (v Variables) describe(service *proto.Service) {
	if service.ClusterIp == "" {
		return
	}
	name := variableName(service.Name)
	v[name+"_SERVICE_HOST"] = service.ClusterIp
	for i, port := range service.Ports {
		number, protocol := strconv.Itoa(int(port.Port)), strings.ToLower(port.Protocol)
		url := protocol + "://" + net.JoinHostPort(service.ClusterIp, number)
		if i == 0 {
			v[name+"_SERVICE_PORT"], v[name+"_PORT"] = number, url
		}
		if port.Name != "" {
			v[name+"_SERVICE_PORT_"+variableName(port.Name)] = number
		}
		link := fmt.Sprintf("%s_PORT_%s_%s", name, number, port.Protocol)
		v[link], v[link+"_PROTO"], v[link+"_PORT"], v[link+"_ADDR"] = url, protocol, number, service.ClusterIp
	}
}

func variableName(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
