package validation

import (
	"math"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/node/util/sysctl"
	"k8s.io/utils/ptr"
)

var sysctlName = regexp.MustCompile(`^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$`)

func unixID(p place, id *int64) { between(p, id, 0, math.MaxInt32) }

func podSecurity(p place, spec *corev1.PodSpec) {
	context := spec.SecurityContext
	if context == nil {
		return
	}
	unixID(p.at("runAsUser"), context.RunAsUser)
	unixID(p.at("runAsGroup"), context.RunAsGroup)
	unixID(p.at("fsGroup"), context.FSGroup)
	each(p.at("supplementalGroups"), context.SupplementalGroups, unixID)
	mayBeOneOf(p.at("supplementalGroupsPolicy"), context.SupplementalGroupsPolicy, corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)
	mayBeOneOf(p.at("fsGroupChangePolicy"), context.FSGroupChangePolicy, corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)
	ifSet(p.at("seccompProfile"), context.SeccompProfile, seccomp)
	ifSet(p.at("appArmorProfile"), context.AppArmorProfile, appArmor)

	names := sets.Set[string]{}
	each(p.at("sysctls"), context.Sysctls, func(p place, setting *corev1.Sysctl) {
		p, name := p.at("name"), setting.Name
		if !p.present(name) {
			return
		}
		p.invalidIf(len(name) > 253 || !sysctlName.MatchString(name), name, "must have at most 253 characters and match regex "+sysctlName.String())
		unique(p, names, name)
		namespace, _, _ := sysctl.GetNamespace(name)
		p.invalidIf(spec.HostNetwork && namespace == sysctl.NetNamespace, name, "may not be specified when 'hostNetwork' is true")
		p.invalidIf(spec.HostIPC && namespace == sysctl.IPCNamespace, name, "may not be specified when 'hostIPC' is true")
	})
}

func containerSecurity(p place, context *corev1.SecurityContext) {
	unixID(p.at("runAsUser"), context.RunAsUser)
	unixID(p.at("runAsGroup"), context.RunAsGroup)
	mayBeOneOf(p.at("procMount"), context.ProcMount, corev1.DefaultProcMount, corev1.UnmaskedProcMount)
	ifSet(p.at("seccompProfile"), context.SeccompProfile, seccomp)
	ifSet(p.at("appArmorProfile"), context.AppArmorProfile, appArmor)
	if !ptr.Deref(context.AllowPrivilegeEscalation, true) {
		p.invalidIf(ptr.Deref(context.Privileged, false), context, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true")
		p.invalidIf(context.Capabilities != nil && slices.Contains(context.Capabilities.Add, "CAP_SYS_ADMIN"), context,
			"cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN")
	}
}

func seccomp(p place, profile *corev1.SeccompProfile) {
	profileChoice(p, string(profile.Type), profile.LocalhostProfile)
	p.at("localhostProfile").mayBe(ptr.Deref(profile.LocalhostProfile, ""), descendingPath)
}

func appArmor(p place, profile *corev1.AppArmorProfile) {
	profileChoice(p, string(profile.Type), profile.LocalhostProfile)
}

func profileChoice(p place, profileType string, local *string) {
	oneOf(p.at("type"), profileType, "Localhost", "RuntimeDefault", "Unconfined")
	p.at("localhostProfile").requiredIf(profileType == "Localhost" && ptr.Deref(local, "") == "", "must be set when the type is Localhost")
	p.at("localhostProfile").forbiddenIf(profileType != "Localhost" && local != nil, "can only be set when the type is Localhost")
}
