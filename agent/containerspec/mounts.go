package containerspec

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/mount"
	"github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"
)

// Mount shows a file or folder of the host in a container.
type Mount struct {
	Source, Destination string
	ReadOnly            bool
	// RecursiveReadOnly extends ReadOnly to the mounts below Source.
	RecursiveReadOnly bool
	// Propagation is None when empty.
	Propagation corev1.MountPropagationMode
}

func addMounts(spec *specs.Spec, mounts []Mount) error {
	for _, m := range mounts {
		destination := path.Join("/", m.Destination)
		propagation, err := propagationOption(m)
		if err != nil {
			return err
		}
		if propagation != "rprivate" && spec.Linux.RootfsPropagation != "rshared" {
			spec.Linux.RootfsPropagation = propagation
		}
		options := []string{"rbind", propagation, "rw"}
		if m.ReadOnly {
			options[2] = "ro"
		}
		if m.ReadOnly && m.RecursiveReadOnly {
			options = append(options, "rro")
		}
		spec.Mounts = slices.DeleteFunc(spec.Mounts, func(old specs.Mount) bool {
			// The host's /dev or /sys brings its own submounts.
			covered := old.Type != "bind" && strings.HasPrefix(old.Destination, destination+"/")
			return covered || old.Destination == destination
		})
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: destination, Type: "bind", Source: m.Source, Options: options})
	}
	// A mount must come after the one that it is inside.
	slices.SortStableFunc(spec.Mounts, func(a, b specs.Mount) int {
		return strings.Count(a.Destination, "/") - strings.Count(b.Destination, "/")
	})
	return nil
}

func propagationOption(m Mount) (string, error) {
	if m.Propagation == "" || m.Propagation == corev1.MountPropagationNone {
		return "rprivate", nil
	}
	source, err := filepath.EvalSymlinks(m.Source)
	if err != nil {
		return "", err
	}
	holder, err := mount.Lookup(source)
	if err != nil {
		return "", err
	}
	shared, slave := strings.Contains(holder.Optional, "shared:"), strings.Contains(holder.Optional, "master:")
	switch {
	case m.Propagation == corev1.MountPropagationBidirectional && shared:
		return "rshared", nil
	case m.Propagation == corev1.MountPropagationHostToContainer && (shared || slave):
		return "rslave", nil
	}
	return "", fmt.Errorf("mountPropagation %s needs %s to be on a shared mount; on the node, run: mount --make-rshared %s",
		m.Propagation, m.Source, holder.Mountpoint)
}
