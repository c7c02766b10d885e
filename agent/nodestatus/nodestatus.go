// Package nodestatus describes this machine as a Node.
package nodestatus

import (
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/internal/localvolume"
	"coracle/internal/version"
	"coracle/proto"
)

// maxPods is what the node's /24 has addresses for, with a few to spare.
const maxPods = 250

// Facts is what the machine cannot tell by itself.
type Facts struct {
	Name                string
	Address             netip.Addr
	DataDir, VolumeRoot string
	RuntimeVersion      string
}

// Describe returns the Node, with no conditions.
func Describe(facts Facts) (*corev1.Node, error) {
	capacity, err := capacityOf(facts.DataDir)
	if err != nil {
		return nil, fmt.Errorf("measure node %q: %w", facts.Name, err)
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: facts.Name, Annotations: map[string]string{localvolume.RootAnnotation: facts.VolumeRoot}},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: proto.ScrapePort}},
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: facts.Address.String()},
				{Type: corev1.NodeHostName, Address: facts.Name},
			},
			NodeInfo: corev1.NodeSystemInfo{
				MachineID: fact("/etc/machine-id"), BootID: fact("/proc/sys/kernel/random/boot_id"),
				KernelVersion: fact("/proc/sys/kernel/osrelease"), OSImage: systemName(fact("/etc/os-release")),
				ContainerRuntimeVersion: facts.RuntimeVersion, KubeletVersion: version.Kubernetes,
				OperatingSystem: runtime.GOOS, Architecture: runtime.GOARCH,
			},
		},
	}, nil
}

func capacityOf(dataDir string) (corev1.ResourceList, error) {
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return nil, err
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(dataDir, &disk); err != nil {
		return nil, err
	}
	return corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(int64(system.Totalram)*int64(system.Unit), resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(int64(disk.Blocks)*disk.Bsize, resource.BinarySI),
		corev1.ResourcePods:             *resource.NewQuantity(maxPods, resource.DecimalSI),
	}, nil
}

// fact is empty on a machine that lacks the file.
func fact(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

func systemName(osRelease string) string {
	for line := range strings.Lines(osRelease) {
		if name, found := strings.CutPrefix(line, "PRETTY_NAME="); found {
			return strings.Trim(name, "\"'\n")
		}
	}
	return ""
}
