package validation

import (
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	forms "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// Pod checks a pod. Of an update it checks only what has changed.
func Pod(pod, old *corev1.Pod) (errs field.ErrorList) {
	top := root(&errs)
	p, spec := top.at("spec"), &pod.Spec
	podAnnotations(top.at("metadata", "annotations"), pod.Annotations)
	if old == nil {
		p.at("ephemeralContainers").forbiddenIf(len(spec.EphemeralContainers) > 0, "cannot be set on create; use the ephemeralcontainers updates")
		p.at("nodeName").forbiddenIf(spec.NodeName != "" && len(spec.SchedulingGates) > 0, "cannot be set until all schedulingGates have been cleared")
	} else if !podSpecUpdate(p, spec, &old.Spec) {
		return errs
	}
	podSpec(p, spec)
	each(p.at("initContainers"), spec.InitContainers, trimmedImage)
	each(p.at("containers"), spec.Containers, trimmedImage)
	return errs
}

// trimmedImage holds for pods but not for their templates.
func trimmedImage(p place, c *corev1.Container) {
	p.at("image").invalidIf(c.Image != strings.TrimSpace(c.Image), c.Image, "must not have leading or trailing whitespace")
}

// PodTemplate checks a stand-alone template.
func PodTemplate(template, _ *corev1.PodTemplate) (errs field.ErrorList) {
	podTemplate(root(&errs).at("template"), &template.Template)
	return errs
}

func podTemplate(p place, template *corev1.PodTemplateSpec) {
	embeddedMetadata(p, &template.ObjectMeta)
	podAnnotations(p.at("annotations"), template.Annotations)
	podSpec(p.at("spec"), &template.Spec)
	p.at("spec", "ephemeralContainers").forbiddenIf(len(template.Spec.EphemeralContainers) > 0, "ephemeral containers not allowed in pod template")
}

func podAnnotations(p place, annotations map[string]string) {
	if cost, set := annotations[corev1.PodDeletionCost]; set {
		_, err := strconv.ParseInt(cost, 10, 32)
		p.key(corev1.PodDeletionCost).invalidIf(err != nil, cost, "must be a 32bit integer")
	}
}

func podSpec(p place, spec *corev1.PodSpec) {
	containers(p, spec, volumes(p.at("volumes"), spec.Volumes))
	oneOf(p.at("restartPolicy"), spec.RestartPolicy, corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	between(p.at("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, 1, MaxSeconds)
	withinLimit(p.at("terminationGracePeriodSeconds"), spec.TerminationGracePeriodSeconds, MaxSeconds)
	p.at("serviceAccountName").mayBe(spec.ServiceAccountName, dnsName)
	p.at("hostname").mayBe(spec.Hostname, dnsLabel)
	p.at("subdomain").mayBe(spec.Subdomain, dnsLabel)
	p.at("shareProcessNamespace").invalidIf(spec.HostPID && ptr.Deref(spec.ShareProcessNamespace, false), true,
		"ShareProcessNamespace and HostPID cannot both be enabled")
	each(p.at("readinessGates"), spec.ReadinessGates, func(p place, gate *corev1.PodReadinessGate) {
		p.at("conditionType").is(string(gate.ConditionType), labelKey)
	})
	if spec.OS != nil {
		oneOf(p.at("os", "name"), spec.OS.Name, corev1.Linux, corev1.Windows)
	}
	podDNS(p, spec)
	podSecurity(p.at("securityContext"), spec)
	placement(p, spec)
}

func podDNS(p place, spec *corev1.PodSpec) {
	oneOf(p.at("dnsPolicy"), spec.DNSPolicy, corev1.DNSClusterFirstWithHostNet, corev1.DNSClusterFirst, corev1.DNSDefault, corev1.DNSNone)
	if spec.DNSPolicy == corev1.DNSNone {
		p.at("dnsConfig").requiredIf(spec.DNSConfig == nil, "must provide `dnsConfig` when `dnsPolicy` is None")
		p.at("dnsConfig", "nameservers").requiredIf(spec.DNSConfig != nil && len(spec.DNSConfig.Nameservers) == 0,
			"must provide at least one DNS nameserver when `dnsPolicy` is None")
	}
	ifSet(p.at("dnsConfig"), spec.DNSConfig, resolverConfig)
	each(p.at("hostAliases"), spec.HostAliases, func(p place, alias *corev1.HostAlias) {
		p.at("ip").ip(alias.IP)
		each(p.at("hostnames"), alias.Hostnames, func(p place, name *string) { p.is(*name, dnsName) })
	})
}

func resolverConfig(p place, config *corev1.PodDNSConfig) {
	p.at("nameservers").invalidIf(len(config.Nameservers) > 3, config.Nameservers, "must not have more than 3 nameservers")
	each(p.at("nameservers"), config.Nameservers, func(p place, address *string) { p.ip(*address) })
	searches := p.at("searches")
	searches.invalidIf(len(config.Searches) > 32, config.Searches, "must not have more than 32 search paths")
	searches.invalidIf(len(strings.Join(config.Searches, " ")) > 2048, config.Searches,
		"must not have more than 2048 characters (including spaces) in the search list")
	each(searches, config.Searches, func(p place, domain *string) {
		p.mayBe(strings.TrimSuffix(*domain, "."), forms.IsDNS1123SubdomainWithUnderscore)
	})
	each(p.at("options"), config.Options, func(p place, option *corev1.PodDNSConfigOption) {
		p.requiredIf(option.Name == "", "must not be empty")
		// Each option becomes one word of resolv.conf.
		p.invalidIf(strings.ContainsFunc(option.Name+ptr.Deref(option.Value, ""), unicode.IsSpace), option.Name, "must not contain whitespace")
	})
}
