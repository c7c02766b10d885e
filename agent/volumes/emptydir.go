package volumes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
)

func emptyDir(disk, memory string, source *corev1.EmptyDirVolumeSource, in Inputs) (folder, error) {
	var err error
	path := disk
	switch source.Medium {
	case corev1.StorageMediumDefault:
		err = makeOpenFolder(disk)
	case corev1.StorageMediumMemory:
		path = memory
		err = mountTmpfs(memory, fmt.Sprintf("mode=1777,size=%d", memorySize(source, in)))
	default:
		err = fmt.Errorf("the medium %q is not supported; use Memory or none", source.Medium)
	}
	if err != nil {
		return folder{}, err
	}
	return folder{path: path, grouped: true}, nil
}

// memorySize is the least of the volume's limit, the pod's and the node's.
func memorySize(source *corev1.EmptyDirVolumeSource, in Inputs) int64 {
	sizes := []int64{in.Allocatable.Memory().Value()}
	if source.SizeLimit != nil {
		sizes = append(sizes, source.SizeLimit.Value())
	}
	if !slices.ContainsFunc(in.Pod.Spec.Containers, func(c corev1.Container) bool { return c.Resources.Limits.Memory().IsZero() }) {
		limits := resource.PodLimits(in.Pod, resource.PodResourcesOptions{})
		sizes = append(sizes, limits.Memory().Value())
	}
	if sizes = slices.DeleteFunc(sizes, func(size int64) bool { return size <= 0 }); len(sizes) == 0 {
		return 0
	}
	return slices.Min(sizes)
}

// makeOpenFolder makes a folder that any user may write to. One that exists
// keeps its mode, which its application may have narrowed on purpose.
func makeOpenFolder(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The rename keeps a crash from leaving the folder with the umask's mode.
	draft := filepath.Join(filepath.Dir(path), "."+filepath.Base(path))
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return err
	}
	err := errors.Join(os.Chmod(draft, 0o777), os.Rename(draft, path))
	if _, lost := os.Lstat(path); lost != nil { // else another pod made it meanwhile
		return err
	}
	return nil
}

// Limited reports whether the pod has a volume that Overflow must watch.
func Limited(pod *corev1.Pod) bool { return slices.ContainsFunc(pod.Spec.Volumes, limited) }

func limited(volume corev1.Volume) bool {
	source := volume.EmptyDir
	return source != nil && source.Medium == corev1.StorageMediumDefault && source.SizeLimit != nil && source.SizeLimit.Sign() > 0
}

// Overflow says which emptyDir on disk has outgrown its sizeLimit, if any has.
func (s *Set) Overflow(pod *corev1.Pod) (message string) {
	for _, volume := range pod.Spec.Volumes {
		if limited(volume) && diskUse(filepath.Join(s.disk, volume.Name)) > volume.EmptyDir.SizeLimit.Value() {
			return fmt.Sprintf("Usage of EmptyDir volume %q exceeds the limit %q. ", volume.Name, volume.EmptyDir.SizeLimit)
		}
	}
	return ""
}

// diskUse skips what it cannot read, as files come and go under it.
func diskUse(dir string) (bytes int64) {
	var device uint64
	seen := map[uint64]bool{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err != nil || syscall.Lstat(path, &stat) != nil {
			return nil
		}
		if path == dir {
			device = stat.Dev
		}
		if stat.Dev != device && entry.IsDir() {
			return fs.SkipDir
		}
		if stat.Dev == device && !seen[stat.Ino] {
			bytes += stat.Blocks * 512
		}
		if stat.Nlink > 1 {
			seen[stat.Ino] = true
		}
		return nil
	})
	return bytes
}
