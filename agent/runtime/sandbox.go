package runtime

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/node/util/sysctl"
	"k8s.io/utils/ptr"

	"coracle/agent/cgroups"
)

// initPrefix and a pod's UID name the first process of its shared PID namespace.
const initPrefix = "init-"

func (r *Runtime) sandboxDir(pod types.UID) string {
	return filepath.Join(r.config.RunDir, "sandboxes", string(pod))
}

func hostnameOf(sandbox Sandbox) string {
	if sandbox.Pod.Spec.HostNetwork {
		name, _ := os.Hostname()
		return name
	}
	return sandbox.Hostname
}

// ensureSandbox makes a pod's sandbox. The file hostname, written last, marks it complete.
func (r *Runtime) ensureSandbox(sandbox Sandbox) error {
	dir := r.sandboxDir(sandbox.Pod.UID)
	if _, err := os.Stat(dir + "/hostname"); err == nil {
		return nil
	}
	if err := removeSandboxDir(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir+"/shm", 0o700); err != nil {
		return err
	}
	if !sandbox.Pod.Spec.HostIPC {
		if err := unix.Mount("shm", dir+"/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "mode=1777,size=64m"); err != nil {
			return fmt.Errorf("mount /dev/shm: %w", err)
		}
	}
	if err := onOwnThread(func() error { return pinNamespaces(sandbox, dir) }); err != nil {
		return err
	}
	return os.WriteFile(dir+"/hostname", []byte(hostnameOf(sandbox)+"\n"), 0o644)
}

// onOwnThread runs work, which may change the thread's namespaces, and then changes them back.
func onOwnThread(work func() error) error {
	result := make(chan error)
	go func() {
		goruntime.LockOSThread()
		var originals []*os.File
		for _, name := range []string{"uts", "ipc", "net"} {
			original, err := os.Open("/proc/thread-self/ns/" + name)
			if err != nil {
				goruntime.UnlockOSThread()
				result <- err
				return
			}
			defer original.Close()
			originals = append(originals, original)
		}
		err := work()
		for _, original := range originals {
			if stuck := unix.Setns(int(original.Fd()), 0); stuck != nil {
				// The thread stays locked, and so ends with the goroutine.
				result <- stuck
				return
			}
		}
		goruntime.UnlockOSThread()
		result <- err
	}()
	return <-result
}

// pinNamespaces moves the thread into the pod's namespaces, making those that are the runtime's.
func pinNamespaces(sandbox Sandbox, dir string) error {
	spec := &sandbox.Pod.Spec
	if !spec.HostIPC {
		if err := pinNew(unix.CLONE_NEWIPC, dir, "ipc"); err != nil {
			return err
		}
	}
	var settings []corev1.Sysctl
	if !spec.HostNetwork {
		if err := pinNew(unix.CLONE_NEWUTS, dir, "uts"); err != nil {
			return err
		}
		if err := unix.Sethostname([]byte(sandbox.Hostname)); err != nil {
			return &ConfigError{fmt.Errorf("host name %q: %w", sandbox.Hostname, err)}
		}
		network, err := os.Open(sandbox.NetworkNamespace)
		if err != nil {
			return err
		}
		defer network.Close()
		if err := unix.Setns(int(network.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter %s: %w", sandbox.NetworkNamespace, err)
		}
		// As under containerd 2, any user may listen on port 80 and ping.
		settings = []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}, {Name: "net.ipv4.ping_group_range", Value: "0 2147483647"}}
	}
	if spec.SecurityContext != nil {
		settings = append(settings, spec.SecurityContext.Sysctls...)
	}
	for _, setting := range settings {
		if err := setSysctl(spec, setting); err != nil {
			return &ConfigError{fmt.Errorf("sysctl %s=%s: %w", setting.Name, setting.Value, err)}
		}
	}
	return nil
}

func pinNew(flag int, dir, name string) error {
	pin := filepath.Join(dir, name)
	if err := os.WriteFile(pin, nil, 0o400); err != nil {
		return err
	}
	if err := unix.Unshare(flag); err != nil {
		return fmt.Errorf("make %s namespace: %w", name, err)
	}
	if err := unix.Mount("/proc/thread-self/ns/"+name, pin, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("pin %s namespace: %w", name, err)
	}
	return nil
}

func setSysctl(spec *corev1.PodSpec, setting corev1.Sysctl) error {
	scope, name, _ := sysctl.GetNamespace(setting.Name)
	// In the dotted form, a slash stands for a dot: net.ipv4.conf.eth0/100.rp_filter.
	file := "/proc/sys/" + strings.NewReplacer(".", "/", "/", ".").Replace(name)
	own := scope == sysctl.NetNamespace && !spec.HostNetwork || scope == sysctl.IPCNamespace && !spec.HostIPC
	if !own || filepath.Clean(file) != file {
		return errors.New("it does not belong to a namespace of the pod's own; set it on the node instead")
	}
	return os.WriteFile(file, []byte(setting.Value), 0)
}

// sharedParts returns the namespaces and mounts that a container gets from its pod.
func (r *Runtime) sharedParts(ctx context.Context, launch Launch, ociRuntime string) (map[specs.LinuxNamespaceType]string, []Mount, error) {
	spec, dir := &launch.Pod.Spec, r.sandboxDir(launch.Pod.UID)
	namespaces, shm := map[specs.LinuxNamespaceType]string{}, "/dev/shm"
	if !spec.HostNetwork {
		namespaces[specs.NetworkNamespace], namespaces[specs.UTSNamespace] = launch.NetworkNamespace, dir+"/uts"
	}
	if !spec.HostIPC {
		namespaces[specs.IPCNamespace], shm = dir+"/ipc", dir+"/shm"
	}
	var err error
	switch {
	case spec.HostPID:
	case spec.ShareProcessNamespace != nil && *spec.ShareProcessNamespace:
		namespaces[specs.PIDNamespace], err = r.ensureInit(ctx, launch.Pod.UID, ociRuntime)
	case launch.Target != "":
		namespaces[specs.PIDNamespace], err = r.targetNamespace(ctx, launch)
	default:
		namespaces[specs.PIDNamespace] = ""
	}
	readOnly := launch.Container.SecurityContext != nil && ptr.Deref(launch.Container.SecurityContext.ReadOnlyRootFilesystem, false)
	return namespaces, []Mount{{Source: shm, Destination: "/dev/shm"}, {Source: dir + "/hostname", Destination: "/etc/hostname", ReadOnly: readOnly}}, err
}

// pidNamespace returns the path of a task's PID namespace, or "" if it is not running.
func (r *Runtime) pidNamespace(ctx context.Context, id string) (string, error) {
	found, err := r.tasks.Get(ctx, &tasks.GetRequest{ContainerID: id})
	if found.GetProcess().GetStatus() != task.Status_RUNNING {
		return "", ignoreNotFound(err)
	}
	return fmt.Sprintf("/proc/%d/ns/pid", found.Process.Pid), nil
}

func (r *Runtime) targetNamespace(ctx context.Context, launch Launch) (string, error) {
	for _, container := range r.Containers(launch.Pod.UID) {
		if container.Name == launch.Target && container.Exit == nil {
			if path, err := r.pidNamespace(ctx, container.ID); path != "" || err != nil {
				return path, err
			}
		}
	}
	return "", fmt.Errorf("target container %q is not running", launch.Target)
}

func (r *Runtime) ensureInit(ctx context.Context, pod types.UID, ociRuntime string) (pidNamespace string, err error) {
	id := initPrefix + string(pod)
	if path, err := r.pidNamespace(ctx, id); path != "" || err != nil {
		return path, err
	}
	pid, err := r.createHelper(ctx, id, ociRuntime)
	if err == nil {
		_, err = r.tasks.Start(ctx, &tasks.StartRequest{ContainerID: id})
	}
	if err != nil {
		return "", fmt.Errorf("start the pod's init: %w", err)
	}
	return fmt.Sprintf("/proc/%d/ns/pid", pid), nil
}

// removeSandbox is for a pod with no live container.
func (r *Runtime) removeSandbox(ctx context.Context, pod types.UID) error {
	if id := initPrefix + string(pod); exists(r.runDir(id)) {
		if err := r.dismantle(ctx, id); err != nil {
			return err
		}
	}
	if err := removeCgroup(ctx, cgroups.Pod(pod)); err != nil {
		return err
	}
	return removeSandboxDir(r.sandboxDir(pod))
}

func removeSandboxDir(dir string) error {
	if !exists(dir) {
		return nil
	}
	os.Remove(dir + "/hostname")
	if err := errors.Join(unmount(dir+"/shm"), unmount(dir+"/ipc"), unmount(dir+"/uts")); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
