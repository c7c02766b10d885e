package pods

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"coracle/agent/downward"
	"coracle/agent/env"
	"coracle/agent/netfiles"
	"coracle/agent/pods/lifecycle"
	"coracle/agent/runtime"
)

const (
	configError = "CreateContainerConfigError"
	createError = "CreateContainerError"
)

func (w *worker) start(c *lifecycle.Container) job {
	launch := runtime.Launch{
		Sandbox:   runtime.Sandbox{Pod: w.given.Pod, NetworkNamespace: w.netns},
		Container: c.Spec, Image: c.Image, Target: c.Target,
	}
	launch.Attempt, launch.Note = w.state.NextRun(c)
	sources := env.Sources{
		Facts:      downward.Facts{Pod: w.given.Pod, HostIP: w.state.HostIP, PodIP: w.state.IP, Allocatable: w.Allocatable},
		ConfigMaps: w.given.ConfigMaps, Secrets: w.given.Secrets,
	}
	return func(ctx context.Context, record func(func())) error {
		run, err := w.resolveAndStart(ctx, launch, sources)
		record(func() {
			if c.Image = nil; err != nil {
				w.event(c, corev1.EventTypeWarning, "Failed", "Error: "+err.Error())
				return
			}
			w.event(c, corev1.EventTypeNormal, "Created", "Created container: "+run.Name)
			if run.Exit != nil && run.Exit.Reason == "StartError" {
				w.event(c, corev1.EventTypeWarning, "Failed", "Error: "+run.Exit.Message)
			} else {
				w.event(c, corev1.EventTypeNormal, "Started", "Started container "+run.Name)
			}
		})
		return err
	}
}

func (w *worker) resolveAndStart(ctx context.Context, launch runtime.Launch, sources env.Sources) (runtime.Container, error) {
	if err := w.resolve(&launch, sources); err != nil {
		return runtime.Container{}, setback{configError, err.Error()}
	}
	run, err := w.runtime.Start(ctx, launch)
	if _, unfit := errors.AsType[*runtime.ConfigError](err); unfit {
		return run, setback{configError, err.Error()}
	} else if err != nil {
		return run, setback{createError, err.Error()}
	}
	return run, nil
}

// resolve fills in all that the container's spec only refers to.
func (w *worker) resolve(launch *runtime.Launch, sources env.Sources) error {
	spec := launch.Container
	sources.Links = env.Links(launch.Pod, w.cluster.Services)
	variables, err := env.Resolve(spec, sources)
	if err != nil {
		return err
	}
	launch.Env = variables.List()
	if launch.Command, err = variables.ExpandAll(spec.Command); err != nil {
		return err
	}
	if launch.Args, err = variables.ExpandAll(spec.Args); err != nil {
		return err
	}
	if launch.Hostname, err = netfiles.Hostname(launch.Pod, w.Domain); err != nil {
		return err
	}
	for i, mount := range spec.VolumeMounts {
		if mount.SubPathExpr != "" {
			if mount.SubPath, err = variables.ExpandPath(mount.SubPathExpr); err != nil {
				return err
			}
		}
		source, readOnly, err := w.volumes.Source(mount.Name, mount.SubPath, fmt.Sprintf("%s.%d", spec.Name, i))
		if err != nil {
			return err
		}
		launch.Mounts = append(launch.Mounts, runtime.Mount{
			Source: source, Destination: mount.MountPath, ReadOnly: readOnly || mount.ReadOnly,
			RecursiveReadOnly: ptr.Deref(mount.RecursiveReadOnly, corev1.RecursiveReadOnlyDisabled) != corev1.RecursiveReadOnlyDisabled,
			Propagation:       ptr.Deref(mount.MountPropagation, ""),
		})
	}
	return w.addOwnFiles(launch)
}

// addOwnFiles mounts the files that every container gets, except where it mounts its own.
func (w *worker) addOwnFiles(launch *runtime.Launch) error {
	spec := launch.Container
	add := func(source, destination string, readOnly bool) {
		if !slices.ContainsFunc(launch.Mounts, func(m runtime.Mount) bool { return m.Destination == destination }) {
			launch.Mounts = append(launch.Mounts, runtime.Mount{Source: source, Destination: destination, ReadOnly: readOnly})
		}
	}
	sealed := spec.SecurityContext != nil && ptr.Deref(spec.SecurityContext.ReadOnlyRootFilesystem, false)
	add(w.ownCopy(hostsPath), hostsPath, false)
	add(w.ownCopy(resolverPath), resolverPath, sealed)
	if spec.TerminationMessagePath == "" {
		return nil
	}
	path := w.messageFile(spec.Name, launch.Attempt)
	add(path, spec.TerminationMessagePath, false)
	return writeFile(path, "", 0o666)
}
