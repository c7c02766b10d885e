package volumes

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/utils/ptr"
)

// current is the link to a volume's present version. Programs that reload
// their configuration watch for this name.
const current = "..data"

type file struct {
	data  []byte
	mode  fs.FileMode
	owner int64
}

// content is a version of a projected volume.
type content struct {
	files map[string]file
	group *int64
}

func published(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, current))
	return err == nil
}

// publish makes dir show the content, all files changing at one instant:
//
//	..2030_01_02_15_04_05.123/app.conf
//	..data -> ..2030_01_02_15_04_05.123
//	app.conf -> ..data/app.conf
func publish(dir string, c content) error {
	for path := range c.files {
		if !filepath.IsLocal(path) || path == "." || strings.HasPrefix(path, "..") {
			return fmt.Errorf("the path %q must be relative, and neither hold nor begin with '..'", path)
		}
	}
	version, err := os.Readlink(filepath.Join(dir, current))
	if err != nil || !c.isAt(filepath.Join(dir, version)) {
		if version, err = c.writeVersion(dir); err != nil {
			return err
		}
	}
	return c.link(dir, version)
}

// isAt compares only names and bytes, as a pod's modes and owners never change.
func (c content) isAt(version string) bool {
	matched := 0
	err := filepath.WalkDir(version, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		want, wanted := c.files[path[len(version)+1:]]
		if data, err := os.ReadFile(path); err != nil || !wanted || !bytes.Equal(data, want.data) {
			return fs.ErrInvalid
		}
		matched++
		return nil
	})
	return err == nil && matched == len(c.files)
}

func (c content) writeVersion(dir string) (version string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(dir, time.Now().UTC().Format("..2006_01_02_15_04_05."))
	if err != nil {
		return "", err
	}
	version = filepath.Base(draft)
	if err := errors.Join(c.openFolder(dir), c.openFolder(draft), c.writeFiles(draft)); err != nil {
		return "", errors.Join(err, os.RemoveAll(draft))
	}
	next := filepath.Join(dir, current+"_tmp")
	_ = os.Remove(next) // a crash may have left it
	if err := os.Symlink(version, next); err != nil {
		return "", err
	}
	return version, os.Rename(next, filepath.Join(dir, current))
}

func (c content) writeFiles(draft string) error {
	for name, f := range c.files {
		path := filepath.Join(draft, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		for parent := filepath.Dir(path); parent != draft; parent = filepath.Dir(parent) {
			if err := c.openFolder(parent); err != nil {
				return err
			}
		}
		if err := os.WriteFile(path, f.data, 0o600); err != nil {
			return err
		}
		if err := c.own(path, f.owner, f.mode); err != nil {
			return err
		}
	}
	return nil
}

func (c content) openFolder(path string) error { return c.own(path, 0, 0o755) }

func (c content) own(path string, owner int64, mode fs.FileMode) error {
	if owner != 0 || c.group != nil {
		if err := os.Chown(path, int(owner), int(ptr.Deref(c.group, 0))); err != nil {
			return err
		}
	}
	return os.Chmod(path, mode)
}

// link gives each top-level name its link, and clears away other links and versions.
func (c content) link(dir, version string) error {
	names := map[string]bool{}
	for path := range c.files {
		top, _, _ := strings.Cut(path, "/")
		names[top] = true
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		switch name := entry.Name(); {
		case names[name]:
			delete(names, name)
		case name == current, name == version:
		case strings.HasPrefix(name, ".."), entry.Type() == fs.ModeSymlink: // the rest are other volumes' mount points
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	for name := range names {
		err = errors.Join(err, os.Symlink(filepath.Join(current, name), filepath.Join(dir, name)))
	}
	return err
}
