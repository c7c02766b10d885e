package containerspec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/contrib/apparmor"
	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"
)

const defaultAppArmorProfile = "coracle-default"

func isTrue(flag *bool) bool { return flag != nil && *flag }

// effectiveSecurity fills a container's settings in from its pod's.
func effectiveSecurity(pod *corev1.Pod, container *corev1.Container) *corev1.SecurityContext {
	own := *cmp.Or(container.SecurityContext, &corev1.SecurityContext{})
	if shared := pod.Spec.SecurityContext; shared != nil {
		own.RunAsUser = cmp.Or(own.RunAsUser, shared.RunAsUser)
		own.RunAsGroup = cmp.Or(own.RunAsGroup, shared.RunAsGroup)
		own.RunAsNonRoot = cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot)
		own.SeccompProfile = cmp.Or(own.SeccompProfile, shared.SeccompProfile)
		own.AppArmorProfile = cmp.Or(own.AppArmorProfile, shared.AppArmorProfile)
	}
	return &own
}

func confine(spec *specs.Spec, host *Host, security *corev1.SecurityContext) error {
	spec.Root.Readonly = isTrue(security.ReadOnlyRootFilesystem)
	spec.Process.NoNewPrivileges = security.AllowPrivilegeEscalation != nil && !*security.AllowPrivilegeEscalation
	if isTrue(security.Privileged) {
		return oci.ApplyOpts(context.Background(), nil, nil, spec, oci.WithPrivileged, oci.WithHostDevices, oci.WithAllDevicesAllowed)
	}
	if host.CgroupV2 {
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: specs.CgroupNamespace})
	}
	granted, err := capabilities(spec.Process.Capabilities.Bounding, host.Capabilities, cmp.Or(security.Capabilities, &corev1.Capabilities{}))
	if err != nil {
		return err
	}
	spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: granted, Permitted: granted, Effective: granted}
	if spec.Process.ApparmorProfile, err = appArmorProfile(host, security.AppArmorProfile); err != nil {
		return err
	}
	// The default filter depends on the capabilities, so it comes last.
	return filterSystemCalls(spec, host, security.SeccompProfile)
}

// capabilities applies ALL first, and then single names, drops last.
func capabilities(standard, available []string, changes *corev1.Capabilities) ([]string, error) {
	const all = "CAP_ALL"
	add, drop := kernelNames(changes.Add), kernelNames(changes.Drop)
	for _, name := range add {
		if name != all && !slices.Contains(available, name) {
			return nil, fmt.Errorf("capability %s is unknown, or this node cannot grant it", strings.TrimPrefix(name, "CAP_"))
		}
	}
	return slices.DeleteFunc(slices.Clone(available), func(name string) bool {
		byDefault := (slices.Contains(add, all) || slices.Contains(standard, name)) && !slices.Contains(drop, all)
		return slices.Contains(drop, name) || !byDefault && !slices.Contains(add, name)
	}), nil
}

func kernelNames(capabilities []corev1.Capability) []string {
	var names []string
	for _, capability := range capabilities {
		names = append(names, "CAP_"+strings.TrimPrefix(strings.ToUpper(string(capability)), "CAP_"))
	}
	return names
}

func appArmorProfile(host *Host, profile *corev1.AppArmorProfile) (string, error) {
	switch {
	case profile == nil && !host.AppArmor, profile != nil && profile.Type == corev1.AppArmorProfileTypeUnconfined:
		return "", nil
	case !host.AppArmor:
		return "", errors.New("cannot enforce appArmorProfile: AppArmor is not enabled on this node")
	case profile != nil && profile.LocalhostProfile != nil:
		return *profile.LocalhostProfile, nil
	}
	// This does nothing while the profile is loaded. Restarting AppArmor can unload it.
	return defaultAppArmorProfile, apparmor.LoadDefaultProfile(defaultAppArmorProfile)
}

func filterSystemCalls(spec *specs.Spec, host *Host, profile *corev1.SeccompProfile) error {
	switch {
	case profile == nil || profile.Type == corev1.SeccompProfileTypeUnconfined:
		return nil
	case profile.Type == corev1.SeccompProfileTypeRuntimeDefault:
		spec.Linux.Seccomp = seccomp.DefaultProfile(spec)
		return nil
	case profile.LocalhostProfile == nil || !filepath.IsLocal(*profile.LocalhostProfile):
		return fmt.Errorf("seccompProfile.localhostProfile must name a file below %s", host.SeccompDir)
	}
	return oci.ApplyOpts(context.Background(), nil, nil, spec, seccomp.WithProfile(filepath.Join(host.SeccompDir, *profile.LocalhostProfile)))
}
