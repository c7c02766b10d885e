package runtime

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/continuity/fs"
	"golang.org/x/sys/unix"

	"coracle/agent/images"
)

func (r *Runtime) rootDir(id string) string { return filepath.Join(r.runDir(id), "rootfs") }

// scratchDir holds what a run writes, which goes when the run ends.
func (r *Runtime) scratchDir(id string) string { return filepath.Join(r.dataDir(id), "scratch") }

// mountRoot lays a writable layer over an image. A snapshot of containerd's
// would cost several synchronous commits, to keep track of files that no
// restart or reboot keeps. For the same reason the mount is volatile: otherwise
// unmounting it syncs the node's whole disk.
func (r *Runtime) mountRoot(id string, image *images.Image) error {
	upper, work := filepath.Join(r.scratchDir(id), "upper"), filepath.Join(r.scratchDir(id), "work")
	for _, dir := range []string{r.dataDir(id), r.scratchDir(id), upper, work, r.runDir(id), r.rootDir(id)} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
	}
	// The writable layer's own mode and owner become those of the container's "/".
	var top unix.Stat_t
	if err := unix.Stat(image.Layers[0], &top); err != nil {
		return fmt.Errorf("layer of %s: %w", image.Name, err)
	}
	if err := errors.Join(os.Chown(upper, int(top.Uid), int(top.Gid)), unix.Chmod(upper, top.Mode)); err != nil {
		return err
	}
	overlay := mount.Mount{Type: "overlay", Source: "overlay", Options: []string{
		"lowerdir=" + strings.Join(image.Layers, ":"), "upperdir=" + upper, "workdir=" + work, "index=off", "volatile",
	}}
	return overlay.Mount(r.rootDir(id))
}

// imageVolumes makes a folder, with the image's files, for each VOLUME that the
// pod mounts nothing over. They stay writable under a read-only root.
func (r *Runtime) imageVolumes(id string, launch Launch) ([]Mount, error) {
	var mounts []Mount
	for number, volume := range slices.Sorted(maps.Keys(launch.Image.Config.Volumes)) {
		volume = path.Join("/", volume)
		if volume == "/" || slices.ContainsFunc(launch.Mounts, func(m Mount) bool { return path.Join("/", m.Destination) == volume }) {
			continue
		}
		folder := filepath.Join(r.scratchDir(id), "volume"+strconv.Itoa(number))
		original, err := fs.RootPath(r.rootDir(id), volume)
		if err != nil {
			return nil, err
		}
		if err := os.MkdirAll(original, 0o755); err != nil {
			return nil, fmt.Errorf("the image's volume %s: %w", volume, err)
		}
		if err := fs.CopyDir(folder, original, fs.WithXAttrExclude("security.selinux")); err != nil {
			return nil, fmt.Errorf("copy the image's volume %s: %w", volume, err)
		}
		mounts = append(mounts, Mount{Source: folder, Destination: volume})
	}
	return mounts, nil
}
