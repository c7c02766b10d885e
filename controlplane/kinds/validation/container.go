package validation

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	forms "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// A containerChecker holds what a pod's containers are checked against.
type containerChecker struct {
	spec             *corev1.PodSpec
	volumes          sets.Set[string]
	names, hostPorts sets.Set[string]
}

func containers(p place, spec *corev1.PodSpec, volumes sets.Set[string]) {
	checker := containerChecker{spec, volumes, sets.Set[string]{}, sets.Set[string]{}}
	p.at("containers").requiredIf(len(spec.Containers) == 0, "")
	if list := p.at("containers"); list.atMost(len(spec.Containers), MaxContainers) {
		each(list, spec.Containers, checker.lasting)
	}
	if list := p.at("initContainers"); list.atMost(len(spec.InitContainers), MaxContainers) {
		each(list, spec.InitContainers, checker.initial)
	}
	if list := p.at("ephemeralContainers"); list.atMost(len(spec.EphemeralContainers), MaxContainers) {
		targets := checker.names.Clone()
		each(list, spec.EphemeralContainers, func(p place, c *corev1.EphemeralContainer) {
			checker.ephemeral(p, (*corev1.Container)(&c.EphemeralContainerCommon))
			if c.TargetContainerName != "" && !targets.Has(c.TargetContainerName) {
				p.add(field.NotFound(p.at("targetContainerName").path, c.TargetContainerName))
			}
		})
	}
}

func (k containerChecker) lasting(p place, c *corev1.Container) {
	k.common(p, c)
	k.probesAndHooks(p, c)
	p.at("restartPolicy").forbiddenIf(c.RestartPolicy != nil, "may not be set for non-init containers")
}

func (k containerChecker) initial(p place, c *corev1.Container) {
	k.hostPorts = sets.Set[string]{} // init containers run one at a time
	k.common(p, c)
	mayBeOneOf(p.at("restartPolicy"), c.RestartPolicy, corev1.ContainerRestartPolicyAlways)
	if c.RestartPolicy != nil {
		k.probesAndHooks(p, c)
	} else {
		noProbesOrHooks(p, c, "may not be set for init containers without restartPolicy=Always")
	}
}

func (k containerChecker) ephemeral(p place, c *corev1.Container) {
	const why = "cannot be set for an Ephemeral Container"
	k.common(p, c)
	trimmedImage(p, c)
	noProbesOrHooks(p, c, why)
	p.at("ports").forbiddenIf(len(c.Ports) > 0, why)
	p.at("resources").forbiddenIf(len(c.Resources.Limits)+len(c.Resources.Requests) > 0, why)
	p.at("restartPolicy").forbiddenIf(c.RestartPolicy != nil, why)
	each(p.at("volumeMounts"), c.VolumeMounts, func(p place, mount *corev1.VolumeMount) {
		p.at("subPath").forbiddenIf(mount.SubPath+mount.SubPathExpr != "", why)
	})
}

func (k containerChecker) common(p place, c *corev1.Container) {
	p.at("name").needs(c.Name, dnsLabel)
	unique(p.at("name"), k.names, c.Name)
	p.at("image").present(c.Image)
	oneOf(p.at("imagePullPolicy"), c.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	oneOf(p.at("terminationMessagePolicy"), c.TerminationMessagePolicy,
		corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	k.ports(p.at("ports"), c.Ports)
	each(p.at("env"), c.Env, envVar)
	each(p.at("envFrom"), c.EnvFrom, envSource)
	k.mounts(p.at("volumeMounts"), c)
	resources(p.at("resources"), &c.Resources)
	ifSet(p.at("securityContext"), c.SecurityContext, containerSecurity)
}

func (k containerChecker) ports(p place, ports []corev1.ContainerPort) {
	names := sets.Set[string]{}
	each(p, ports, func(p place, port *corev1.ContainerPort) {
		if port.Name != "" {
			p.at("name").is(port.Name, forms.IsValidPortName)
			unique(p.at("name"), names, port.Name)
		}
		if port.ContainerPort == 0 {
			p.at("containerPort").required("")
		} else {
			p.at("containerPort").port(port.ContainerPort)
		}
		protocol(p.at("protocol"), port.Protocol)
		if port.HostIP != "" {
			p.at("hostIP").ip(port.HostIP)
		}
		if port.HostPort != 0 {
			host := p.at("hostPort")
			host.port(port.HostPort)
			unique(host, k.hostPorts, fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort))
			host.invalidIf(k.spec.HostNetwork && port.HostPort != port.ContainerPort, port.HostPort,
				"must match `containerPort` when `hostNetwork` is true")
		}
	})
}

func protocol(p place, value corev1.Protocol) {
	oneOf(p, value, corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
}

func (k containerChecker) mounts(p place, c *corev1.Container) {
	paths := sets.Set[string]{}
	privileged := c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false)
	each(p, c.VolumeMounts, func(p place, mount *corev1.VolumeMount) {
		if p.at("name").present(mount.Name) && !k.volumes.Has(mount.Name) {
			p.add(field.NotFound(p.at("name").path, mount.Name))
		}
		p.at("mountPath").present(mount.MountPath)
		p.at("mountPath").invalidIf(paths.Has(mount.MountPath), mount.MountPath, "must be unique")
		paths.Insert(mount.MountPath)
		p.at("subPath").mayBe(mount.SubPath, descendingPath)
		p.at("subPathExpr").mayBe(mount.SubPathExpr, descendingPath)
		p.at("subPathExpr").invalidIf(mount.SubPath != "" && mount.SubPathExpr != "", mount.SubPathExpr, "subPathExpr and subPath are mutually exclusive")

		propagation := ptr.Deref(mount.MountPropagation, corev1.MountPropagationNone)
		oneOf(p.at("mountPropagation"), propagation, corev1.MountPropagationBidirectional, corev1.MountPropagationHostToContainer, corev1.MountPropagationNone)
		p.at("mountPropagation").forbiddenIf(propagation == corev1.MountPropagationBidirectional && !privileged,
			"Bidirectional mount propagation is available only to privileged containers")
		recursive := ptr.Deref(mount.RecursiveReadOnly, corev1.RecursiveReadOnlyDisabled)
		oneOf(p.at("recursiveReadOnly"), recursive, corev1.RecursiveReadOnlyDisabled, corev1.RecursiveReadOnlyEnabled, corev1.RecursiveReadOnlyIfPossible)
		p.at("recursiveReadOnly").forbiddenIf(recursive != corev1.RecursiveReadOnlyDisabled && (!mount.ReadOnly || propagation != corev1.MountPropagationNone),
			"may only be specified when readOnly is true and mountPropagation is None")
	})
}
