package validation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"coracle/controlplane/kinds/servicetype"
)

var (
	// retiredLabels maps node labels that nothing sets any more to what to say of them.
	retiredLabels = map[string]string{
		"beta.kubernetes.io/arch":                  `deprecated since v1.14; use "kubernetes.io/arch" instead`,
		"beta.kubernetes.io/os":                    `deprecated since v1.14; use "kubernetes.io/os" instead`,
		"beta.kubernetes.io/instance-type":         `deprecated since v1.17; use "node.kubernetes.io/instance-type" instead`,
		"failure-domain.beta.kubernetes.io/region": `deprecated since v1.17; use "topology.kubernetes.io/region" instead`,
		"failure-domain.beta.kubernetes.io/zone":   `deprecated since v1.17; use "topology.kubernetes.io/zone" instead`,
		"node-role.kubernetes.io/master":           `use "node-role.kubernetes.io/control-plane" instead`,
	}
	// retiredAnnotations is keyed by what an annotation's name starts with.
	retiredAnnotations = map[string]string{
		"scheduler.alpha.kubernetes.io/critical-pod":      `non-functional in v1.16+; use the "priorityClassName" field instead`,
		"security.alpha.kubernetes.io/":                   `non-functional in v1.11+; use the "sysctls" field instead`,
		"seccomp.security.alpha.kubernetes.io/pod":        `non-functional in v1.27+; use the "seccompProfile" field instead`,
		"container.seccomp.security.alpha.kubernetes.io/": `non-functional in v1.27+; use the "seccompProfile" field instead`,
	}
)

// Warnings returns a line for each thing in an object that is valid but probably a mistake.
func Warnings(object metav1.Object) (lines []string) {
	var notes field.ErrorList
	top := root(&notes)
	template := func(p place, t *corev1.PodTemplateSpec) {
		if faults := dnsLabel(object.GetName()); len(faults) > 0 {
			top.at("metadata", "name").warn(fmt.Sprintf(
				"this is used in Pod names and hostnames, which can result in surprising behavior; a DNS label is recommended: %v", faults))
		}
		podWarnings(p, t.Annotations, &t.Spec)
	}
	switch p := top.at("spec", "template"); object := object.(type) {
	case *corev1.Pod:
		template(top, &corev1.PodTemplateSpec{ObjectMeta: object.ObjectMeta, Spec: object.Spec})
	case *corev1.ReplicationController:
		ifSet(p, object.Spec.Template, template)
	case *appsv1.ReplicaSet:
		template(p, &object.Spec.Template)
	case *appsv1.Deployment:
		template(p, &object.Spec.Template)
	case *appsv1.StatefulSet:
		template(p, &object.Spec.Template)
	case *appsv1.DaemonSet:
		podWarnings(p, object.Spec.Template.Annotations, &object.Spec.Template.Spec)
	case *batchv1.Job:
		template(p, &object.Spec.Template)
	case *batchv1.CronJob:
		template(top.at("spec", "jobTemplate", "spec", "template"), &object.Spec.JobTemplate.Spec.Template)
	case *networkingv1.Ingress:
		ingressWarnings(top, object)
	case *networkingv1.NetworkPolicy:
		networkPolicyWarnings(top.at("spec"), &object.Spec)
	case *corev1.Service:
		serviceWarnings(top.at("spec"), &object.Spec)
	}
	for _, note := range notes {
		lines = append(lines, note.Field+": "+note.Detail)
	}
	return lines
}

// warn records a warning as a fault, of which only the path and the text are shown.
func (p place) warn(text string) { p.forbidden(text) }

func (p place) warnIf(suspect bool, text string) { p.forbiddenIf(suspect, text) }

func podWarnings(p place, annotations map[string]string, spec *corev1.PodSpec) {
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		for prefix, advice := range retiredAnnotations {
			p.at("metadata", "annotations").key(name).warnIf(strings.HasPrefix(name, prefix), advice)
		}
	}
	p = p.at("spec")
	for _, name := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		p.at("nodeSelector").key(name).warnIf(retiredLabels[name] != "", retiredLabels[name])
	}
	each(p.at("topologySpreadConstraints"), spec.TopologySpreadConstraints, func(p place, c *corev1.TopologySpreadConstraint) {
		p.at("labelSelector").warnIf(c.LabelSelector == nil, "a null labelSelector results in matching no pod")
	})
	each(p.at("imagePullSecrets"), spec.ImagePullSecrets, func(p place, secret *corev1.LocalObjectReference) {
		p.at("name").warnIf(secret.Name == "", `invalid empty name ""`)
	})
	each(p.at("initContainers"), spec.InitContainers, containerWarnings)
	each(p.at("containers"), spec.Containers, containerWarnings)
}

func containerWarnings(p place, c *corev1.Container) {
	names := sets.Set[string]{}
	each(p.at("env"), c.Env, func(p place, variable *corev1.EnvVar) {
		if names.Has(variable.Name) {
			p.warn(fmt.Sprintf("hides previous definition of %q, which may be dropped when using apply", variable.Name))
		}
		names.Insert(variable.Name)
	})
	// "400m" is usually a slip for "400Mi".
	wholeBytes := func(p place, list corev1.ResourceList) {
		if memory := list.Memory(); memory.MilliValue()%1000 != 0 {
			p.key("memory").warn(fmt.Sprintf("fractional byte value %q is invalid, must be an integer", memory))
		}
	}
	wholeBytes(p.at("resources", "limits"), c.Resources.Limits)
	wholeBytes(p.at("resources", "requests"), c.Resources.Requests)
}

func serviceWarnings(p place, spec *corev1.ServiceSpec) {
	headless, alias := servicetype.Headless(spec), !servicetype.HasClusterIP(spec)
	p.at("sessionAffinity").warnIf(headless && spec.SessionAffinity != corev1.ServiceAffinityNone, "ignored for headless services")
	p.at("externalIPs").warnIf((headless || alias) && len(spec.ExternalIPs) > 0, "ignored for headless and ExternalName services")
	p.at("externalName").warnIf(!alias && spec.ExternalName != "", `ignored when spec.type is not "ExternalName"`)
	p.at("loadBalancerIP").warnIf(!servicetype.Balanced(spec) && spec.LoadBalancerIP != "", `ignored when spec.type is not "LoadBalancer"`)
}
