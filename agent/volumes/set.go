package volumes

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"coracle/agent/assignment"
	"coracle/agent/downward"
)

// Inputs is what a pod's volumes are made from.
type Inputs struct {
	assignment.Assignment
	Allocatable corev1.ResourceList
	Token       func(ctx context.Context, pod *corev1.Pod, audience string, lifetime time.Duration) (string, time.Time, error)
	// Renewal changes when all tokens are to be replaced.
	Renewal int64
}

func (in Inputs) facts() downward.Facts {
	return downward.Facts{Pod: in.Pod, Allocatable: in.Allocatable}
}

// Set is the volumes of one pod. Source and Overflow may run beside Sync; no other calls may overlap.
type Set struct {
	localRoot, disk, memory string
	tokens                  map[tokenKey]token
	// projected counts the memory that the files of the Sync under way take.
	projected int

	mu    sync.Mutex
	ready map[string]folder
}

// folder is a volume that is ready to be mounted.
type folder struct {
	path     string
	readOnly bool
	// grouped says that the folder is to be handed to the pod's fsGroup.
	grouped bool
	// live says that the content follows its sources.
	live bool
}

// setUp is the one place that knows the types of volume.
func (s *Set) setUp(ctx context.Context, volume *corev1.Volume, in Inputs) (folder, error) {
	disk, memory := filepath.Join(s.disk, volume.Name), filepath.Join(s.memory, "volumes", volume.Name)
	switch source := &volume.VolumeSource; {
	case source.Projected != nil:
		return s.project(ctx, memory, source.Projected, in)
	case source.ConfigMap != nil:
		return s.project(ctx, memory, configMapProjection(source.ConfigMap), in)
	case source.Secret != nil:
		return s.project(ctx, memory, secretProjection(source.Secret), in)
	case source.DownwardAPI != nil:
		return s.project(ctx, memory, downwardProjection(source.DownwardAPI), in)
	case source.EmptyDir != nil:
		return emptyDir(disk, memory, source.EmptyDir, in)
	case source.HostPath != nil:
		return hostPath(source.HostPath)
	case source.NFS != nil:
		return mountNFS(ctx, memory, source.NFS, nil)
	case source.PersistentVolumeClaim != nil:
		return s.claim(ctx, memory, source.PersistentVolumeClaim, in)
	case source.Ephemeral != nil:
		return s.claim(ctx, memory, &corev1.PersistentVolumeClaimVolumeSource{ClaimName: ephemeral.VolumeClaimName(in.Pod, volume)}, in)
	}
	return folder{}, errors.New("this type of volume is not supported; use configMap, downwardAPI, emptyDir, ephemeral, hostPath, nfs, persistentVolumeClaim, projected or secret")
}

// Outcome is the result of a Sync.
type Outcome struct {
	// Ready says that every volume can be mounted. One that could not be
	// brought up to date keeps its old content, and still counts.
	Ready    bool
	Failures []error
	// Refresh is when a token is due for renewal, or zero.
	Refresh time.Time
}

// Sync sets up the volumes that the pod's containers mount, and brings
// projected files up to date.
func (s *Set) Sync(ctx context.Context, in Inputs) Outcome {
	outcome := Outcome{Ready: true}
	s.projected = 0
	for i := range in.Pod.Spec.Volumes {
		volume := &in.Pod.Spec.Volumes[i]
		if known, ok := s.folder(volume.Name); ok && !known.live || !mounted(in.Pod, volume.Name) {
			continue
		}
		if err := s.syncOne(ctx, volume, in); err != nil {
			outcome.Failures = append(outcome.Failures, fmt.Errorf("MountVolume.SetUp failed for volume %q : %w", volume.Name, err))
			_, usable := s.folder(volume.Name)
			outcome.Ready = outcome.Ready && usable
		}
	}
	for _, token := range s.tokens {
		if outcome.Refresh.IsZero() || token.refresh.Before(outcome.Refresh) {
			outcome.Refresh = token.refresh
		}
	}
	return outcome
}

func (s *Set) syncOne(ctx context.Context, volume *corev1.Volume, in Inputs) error {
	made, err := s.setUp(ctx, volume, in)
	if err == nil && made.grouped && !made.readOnly {
		if err := s.handToGroupOnce(volume.Name, made.path, in.Pod.Spec.SecurityContext); err != nil {
			return fmt.Errorf("apply fsGroup: %w", err)
		}
	}
	if made.path != "" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.ready[volume.Name] = made
	}
	return err
}

func (s *Set) folder(name string) (folder, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, ok := s.ready[name]
	return known, ok
}

func mounted(pod *corev1.Pod, volume string) bool {
	names := func(mount corev1.VolumeMount) bool { return mount.Name == volume }
	mounts := func(c corev1.Container) bool { return slices.ContainsFunc(c.VolumeMounts, names) }
	return slices.ContainsFunc(pod.Spec.Containers, mounts) || slices.ContainsFunc(pod.Spec.InitContainers, mounts) ||
		slices.ContainsFunc(pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool {
			return slices.ContainsFunc(c.VolumeMounts, names)
		})
}

// Source returns the path on the node that a container is to mount. Slot names
// the mount within the pod: a subPath is looked up anew for each run.
func (s *Set) Source(name, subPath, slot string) (path string, readOnly bool, err error) {
	volume, ok := s.folder(name)
	if !ok {
		return "", false, fmt.Errorf("volume %q is not set up", name)
	}
	if subPath == "" {
		return volume.path, volume.readOnly, nil
	}
	path = filepath.Join(s.memory, "subpaths", slot)
	if err := pinSubPath(volume.path, subPath, path); err != nil {
		return "", false, fmt.Errorf("failed to prepare subPath %q of volume %q: %w", subPath, name, err)
	}
	return path, volume.readOnly, nil
}

// Remove unmounts the pod's volumes and deletes those that live only as long as the pod.
func (s *Set) Remove() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.ready)
	clear(s.tokens)
	return removeTrees(s.memory, s.disk)
}
