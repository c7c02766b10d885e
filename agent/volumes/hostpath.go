package volumes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

var hostPathTypes = map[corev1.HostPathType]struct {
	noun string
	mode fs.FileMode
}{
	corev1.HostPathDirectory:         {"directory", fs.ModeDir},
	corev1.HostPathDirectoryOrCreate: {"directory", fs.ModeDir},
	corev1.HostPathFile:              {"file", 0},
	corev1.HostPathFileOrCreate:      {"file", 0},
	corev1.HostPathSocket:            {"socket file", fs.ModeSocket},
	corev1.HostPathCharDev:           {"character device", fs.ModeDevice | fs.ModeCharDevice},
	corev1.HostPathBlockDev:          {"block device", fs.ModeDevice},
}

func hostPath(source *corev1.HostPathVolumeSource) (folder, error) {
	kind := ptr.Deref(source.Type, corev1.HostPathUnset)
	if _, err := os.Stat(source.Path); errors.Is(err, fs.ErrNotExist) {
		if err := createHostPath(source.Path, kind); err != nil {
			return folder{}, err
		}
	}
	if want, checked := hostPathTypes[kind]; checked {
		if info, err := os.Stat(source.Path); err != nil || info.Mode().Type() != want.mode {
			return folder{}, fmt.Errorf("hostPath type check failed: %s is not a %s", source.Path, want.noun)
		}
	}
	return folder{path: source.Path}, nil
}

func createHostPath(path string, kind corev1.HostPathType) error {
	switch kind {
	case corev1.HostPathUnset, corev1.HostPathDirectoryOrCreate:
		return os.MkdirAll(path, 0o755)
	case corev1.HostPathFileOrCreate:
		return touch(path)
	}
	return nil
}

func touch(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return err
	}
	return file.Close()
}
