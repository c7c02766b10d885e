package volumes

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const nfsPatience = 2 * time.Minute

// mountNFS leaves the choice of protocol version, and the locking daemon, to the system's helper.
func mountNFS(ctx context.Context, dir string, source *corev1.NFSVolumeSource, options []string) (folder, error) {
	made := folder{path: dir, readOnly: source.ReadOnly}
	if mounted, err := mountPoint(dir); err != nil {
		return folder{}, err
	} else if mounted {
		return made, nil
	}
	if _, err := exec.LookPath("mount.nfs"); err != nil {
		return folder{}, fmt.Errorf("this node has no NFS client; install nfs-common or nfs-utils: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, nfsPatience)
	defer cancel()
	command := exec.CommandContext(ctx, "mount.nfs", nfsArguments(dir, source, options)...)
	command.WaitDelay = time.Second
	if output, err := command.CombinedOutput(); err != nil {
		return folder{}, fmt.Errorf("mount %s:%s: %w: %s", source.Server, source.Path, err, bytes.TrimSpace(output))
	}
	return made, nil
}

func nfsArguments(dir string, source *corev1.NFSVolumeSource, options []string) []string {
	server := source.Server
	// Brackets mark an IPv6 address, and keep any other name from being read as a flag.
	if strings.HasPrefix(server, "-") || strings.Contains(server, ":") && !strings.HasPrefix(server, "[") {
		server = "[" + server + "]"
	}
	// The pod's own retries report each failure; the helper's would be silent.
	options = slices.Concat([]string{"retry=0"}, options)
	if source.ReadOnly {
		options = append(options, "ro")
	}
	return []string{server + ":" + source.Path, dir, "-o", strings.Join(options, ",")}
}
