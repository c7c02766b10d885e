package volumes

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"

	"coracle/internal/localvolume"
)

func (s *Set) claim(ctx context.Context, memory string, claim *corev1.PersistentVolumeClaimVolumeSource, in Inputs) (made folder, err error) {
	switch volume := in.Volumes[claim.ClaimName]; {
	case volume == nil:
		err = fmt.Errorf("persistentvolumeclaim %q does not exist or is not bound", claim.ClaimName)
	case volume.Spec.Local != nil:
		made, err = s.local(volume)
	case volume.Spec.HostPath != nil:
		made, err = hostPath(volume.Spec.HostPath)
	case volume.Spec.NFS != nil:
		made, err = mountNFS(ctx, memory, volume.Spec.NFS, volume.Spec.MountOptions)
	default:
		err = fmt.Errorf("the type of persistentvolume %q is not supported; use local, hostPath or nfs", volume.Name)
	}
	made.readOnly = made.readOnly || claim.ReadOnly
	return made, err
}

// local makes the folder of a volume of the default class. That of any other
// local volume is the administrator's to make.
func (s *Set) local(volume *corev1.PersistentVolume) (folder, error) {
	path := volume.Spec.Local.Path
	if volume.Annotations[localvolume.ProvisionedBy] == localvolume.Provisioner && path == filepath.Join(s.localRoot, volume.Name) {
		if err := makeOpenFolder(path); err != nil {
			return folder{}, err
		}
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return folder{}, fmt.Errorf("the path %q of persistentvolume %q is not a folder on this node", path, volume.Name)
	}
	return folder{path: path, grouped: true}, nil
}
