package runtime

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/containerspec"
	"coracle/agent/images"
)

// Config says where the runtime keeps its state, and how it reaches registries.
type Config struct {
	// DataDir survives a reboot and RunDir does not. The runtime uses the
	// folders containerd and containers in each, seccomp in DataDir, and sandboxes in RunDir.
	DataDir, RunDir string
	Registries      images.Registries
	// OCIRuntime is a program like runc. When empty, it is crun if that works, else runc.
	OCIRuntime string
}

// Sandbox is what the containers of a pod share.
type Sandbox struct {
	Pod *corev1.Pod
	// Hostname and NetworkNamespace, a path, are unused with hostNetwork.
	Hostname         string
	NetworkNamespace string
}

// Launch is one run of a container, with all references resolved.
type Launch struct {
	Sandbox
	Container *corev1.Container
	// Attempt is the restart count. With the pod and the name it identifies the run.
	Attempt int32
	Image   *images.Image
	// Command and Args replace the container's, with $(VAR) expanded.
	Command, Args []string
	// Env holds NAME=value pairs, which override the image's.
	Env []string
	// Mounts may come in any order, and may replace /dev/shm.
	Mounts []Mount
	// Target is the container whose PID namespace an ephemeral container joins.
	Target string
	// Note is the caller's own, and comes back in Container.
	Note string
}

// Mount shows a file or folder of the host in a container.
type Mount = containerspec.Mount

// Container is one run of a container. It runs until Exit is set.
type Container struct {
	// ID is unique on the node. A pod's status shows it after "containerd://".
	ID           string
	PodUID       types.UID
	PodNamespace string
	PodName      string
	Name         string
	Attempt      int32
	// Image is the reference as the pod's spec had it at the start.
	Image string
	// ImageName and ImageID are the Name and ID of the image that it resolved to.
	ImageName, ImageID string
	Note               string
	// RestartPolicy says after which exits another run will follow.
	RestartPolicy corev1.RestartPolicy
	StartedAt     time.Time
	Exit          *Exit
}

// AwaitsRestart says whether the run has ended in a way that another follows.
func (c Container) AwaitsRestart() bool {
	return c.Exit != nil && (c.RestartPolicy == corev1.RestartPolicyAlways || c.RestartPolicy == corev1.RestartPolicyOnFailure && c.Exit.Code != 0)
}

// Exit says how a container ended.
type Exit struct {
	Code int32
	// Reason is Completed, Error, OOMKilled, StartError, or Unknown for a
	// container that was lost with its shim or in a reboot.
	Reason     string
	Message    string
	FinishedAt time.Time
}

// ConfigError says that a container cannot start as it is specified, for
// example as root under runAsNonRoot. Its reason is CreateContainerConfigError.
type ConfigError struct{ error }

func (e *ConfigError) Unwrap() error { return e.error }
