package checkup

import (
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"coracle/agent/cgroups"
	"coracle/agent/network/addressing"
	"coracle/agent/network/podlink"
	"coracle/agent/network/routing"
	"coracle/agent/network/ruleset"
	"coracle/internal/preflight"
)

func kernel(plan addressing.Plan) findings {
	var system unix.Utsname
	_ = unix.Uname(&system) // it fails only for a bad pointer
	release := unix.ByteSliceToString(system.Release[:])
	if olderThan(release, 5, 10) {
		return preflight.Fault(preflight.Fatal, "kernel", "Linux "+release+" is too old", "install Linux 5.10 or later")
	}
	var faults findings
	if overlay, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC); err == nil {
		unix.Close(overlay)
	} else if err == unix.ENODEV {
		faults = lacks(preflight.Fatal, "overlay", "images", err)
	}
	err := podlink.InScratchNamespace(func() error {
		faults = append(faults, networkFeatures(plan)...)
		return nil
	})
	if err != nil {
		return faultOf(preflight.Fatal, "kernel", "cannot make a network namespace: "+err.Error())
	}
	return faults.Or(preflight.Pass("kernel", "Linux %s has namespaces, overlay, veth, VXLAN and nftables", release))
}

// networkFeatures changes the network namespace that it runs in.
func networkFeatures(plan addressing.Plan) (faults findings) {
	if err := netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "near"}, PeerName: "far"}); err != nil {
		faults = lacks(preflight.Fatal, "veth", "pods", err)
	}
	if err := netlink.LinkAdd(&netlink.Vxlan{LinkAttrs: netlink.LinkAttrs{Name: "tunnel"}, VxlanId: addressing.TunnelVNI}); err != nil {
		faults = append(faults, lacks(preflight.Warned, "vxlan", "nodes on different subnets", err)...)
	}
	rules := ruleset.New(plan, func(uint32) error { return nil })
	defer rules.Close()
	for _, err := range []error{rules.Check(), routing.Enable("ipv4/ip_forward")} {
		if err != nil {
			faults = append(faults, faultOf(preflight.Fatal, "kernel", err.Error())...)
		}
	}
	return faults
}

func lacks(level preflight.Level, module, users string, err error) findings {
	return preflight.Fault(level, "kernel", fmt.Sprintf("%s need the kernel's %s driver: %v", users, module, err),
		fmt.Sprintf("run `modprobe %s`; if the kernel was just upgraded, reboot", module))
}

// olderThan gives a version that it cannot read the benefit of the doubt.
func olderThan(version string, major, minor int) bool {
	have := make([]int, 2)
	_, err := fmt.Sscanf(version, "%d.%d", &have[0], &have[1])
	return err == nil && slices.Compare(have, []int{major, minor}) < 0
}

func cgroupControllers() (faults findings) {
	version := "v1"
	if cgroups.Unified() {
		version = "v2"
	}
	for _, controller := range []string{"cpu", "memory", "pids"} {
		if err := cgroups.Usable(controller); err != nil {
			faults = append(faults, faultOf(preflight.Fatal, "cgroups", err.Error())...)
		}
	}
	return slices.Compact(faults).Or(preflight.Pass("cgroups", "cgroup %s has the cpu, memory and pids controllers", version))
}
