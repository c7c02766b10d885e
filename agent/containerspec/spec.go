// Package containerspec turns a pod's container into an OCI runtime spec. It
// reads the image's accounts and the host's devices, and starts nothing.
package containerspec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/oci"
	imagespec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"

	"coracle/agent/cgroups"
)

// crun 1.8 refuses any later version.
const specVersion = "1.0.2"

// Input is all that a spec depends on.
type Input struct {
	Host      *Host
	Pod       *corev1.Pod
	Container *corev1.Container
	Image     *imagespec.ImageConfig
	// Root is the mounted root file system.
	Root   string
	Cgroup cgroups.Group
	// Namespaces maps each namespace that is not the host's to the path of one
	// to join, or to "" for a new one.
	Namespaces    map[specs.LinuxNamespaceType]string
	Hostname      string
	Command, Args []string
	Env           []string
	// Mounts replace the defaults, and earlier mounts, at the same destination.
	Mounts []Mount
}

// Build makes the spec. An error means that the container cannot run on this
// host as it is specified.
func Build(in Input) (*specs.Spec, error) {
	spec, err := defaults(in.Root, in.Cgroup)
	if err != nil {
		return nil, err
	}
	process := spec.Process
	process.Terminal = in.Container.TTY
	process.Cwd = path.Join("/", cmp.Or(in.Container.WorkingDir, in.Image.WorkingDir))
	if process.Args = commandLine(in); len(process.Args) == 0 {
		return nil, errors.New("no command specified: the image has none, so set the container's command")
	}
	process.Rlimits = []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: in.Host.OpenFiles, Hard: in.Host.OpenFiles}}
	process.OOMScoreAdj = new(oomScore(in))
	for _, kind := range []specs.LinuxNamespaceType{specs.PIDNamespace, specs.IPCNamespace, specs.UTSNamespace, specs.NetworkNamespace} {
		if path, private := in.Namespaces[kind]; private {
			spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: kind, Path: path})
		}
	}
	setResources(spec.Linux.Resources, in)

	security := effectiveSecurity(in.Pod, in.Container)
	home, err := setUser(process, in, security)
	if err != nil {
		return nil, err
	}
	if process.Env, err = environment(in, home); err != nil {
		return nil, err
	}
	if err := confine(spec, in.Host, security); err != nil {
		return nil, err
	}
	return spec, addMounts(spec, in.Mounts)
}

// Helper makes the spec of a powerless container that runs one static program
// of the host in an empty root, with namespaces of its own.
func Helper(root string, cgroup cgroups.Group, program string, args ...string) (*specs.Spec, error) {
	spec, err := defaults(root, cgroup)
	if err != nil {
		return nil, err
	}
	const nobody, inside = 65535, "/pause"
	spec.Root.Readonly = true
	spec.Process = &specs.Process{
		Args: append([]string{inside}, args...), Cwd: "/", Env: []string{"GOMAXPROCS=1", "HOME=/"},
		User: specs.User{UID: nobody, GID: nobody}, NoNewPrivileges: true, Capabilities: &specs.LinuxCapabilities{},
	}
	for _, kind := range []specs.LinuxNamespaceType{specs.PIDNamespace, specs.IPCNamespace, specs.UTSNamespace, specs.NetworkNamespace} {
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: kind})
	}
	return spec, addMounts(spec, []Mount{{Source: program, Destination: inside, ReadOnly: true}})
}

func defaults(root string, cgroup cgroups.Group) (*specs.Spec, error) {
	// The namespace only goes into the cgroup path, which is replaced.
	ctx := namespaces.WithNamespace(context.Background(), namespaces.Default)
	spec, err := oci.GenerateSpec(ctx, nil, &containers.Container{},
		oci.WithoutRunMount, oci.WithDefaultUnixDevices, oci.WithRootFSPath(root), oci.WithCgroup(string(cgroup)))
	if err != nil {
		return nil, err
	}
	spec.Version = specVersion
	spec.Linux.Namespaces = []specs.LinuxNamespace{{Type: specs.MountNamespace}}
	spec.Mounts = append(spec.Mounts, specs.Mount{
		Destination: "/sys/fs/cgroup", Type: "cgroup", Source: "cgroup", Options: []string{"nosuid", "noexec", "nodev", "relatime", "ro"},
	})
	return spec, nil
}

func commandLine(in Input) []string {
	switch {
	case len(in.Command) > 0:
		return slices.Concat(in.Command, in.Args)
	case slices.Equal(in.Image.Entrypoint, []string{""}):
		// An image clears its parent's entry point this way.
		in.Image = &imagespec.ImageConfig{Cmd: in.Image.Cmd}
	}
	if len(in.Args) > 0 {
		return slices.Concat(in.Image.Entrypoint, in.Args)
	}
	return slices.Concat(in.Image.Entrypoint, in.Image.Cmd)
}

// environment keeps the last value of each name, in the place of the first.
func environment(in Input, home string) ([]string, error) {
	base := []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOSTNAME=" + in.Hostname, "HOME=" + home}
	if in.Container.TTY {
		base = append(base, "TERM=xterm")
	}
	var env []string
	places := map[string]int{}
	for _, pair := range slices.Concat(base, in.Image.Env, in.Env) {
		name, _, _ := strings.Cut(pair, "=")
		if strings.ContainsRune(pair, 0) {
			return nil, fmt.Errorf("environment variable %q holds a NUL byte; mount the value as a file instead", name)
		}
		if place, seen := places[name]; seen {
			env[place] = pair
			continue
		}
		places[name] = len(env)
		env = append(env, pair)
	}
	return env, nil
}
