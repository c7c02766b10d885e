package volumes

import (
	"context"
	"errors"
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

// local makes the folder of a new volume of the default class. That of any
// other local volume is the administrator's to make.
func (s *Set) local(volume *corev1.PersistentVolume) (folder, error) {
	path := volume.Spec.Local.Path
	_, used := volume.Annotations[localvolume.UsedAnnotation]
	switch info, err := os.Stat(path); {
	case err == nil && info.IsDir():
	case err == nil || volume.Annotations[localvolume.ProvisionedBy] != localvolume.Provisioner || path != filepath.Join(s.localRoot, volume.Name):
		return folder{}, fmt.Errorf("the path %q of persistentvolume %q is not a folder on this node", path, volume.Name)
	case used:
		return folder{}, fmt.Errorf("persistentvolume %q has been used, but its folder %q is gone; restore the folder, or delete the claim to start with an empty one", volume.Name, path)
	default:
		// The server will soon take the folder for granted, so a power cut must not lose it, nor a new root.
		if err := errors.Join(makeOpenFolder(path), syncFolder(s.localRoot), syncFolder(filepath.Dir(s.localRoot))); err != nil {
			return folder{}, err
		}
	}
	return folder{path: path, grouped: true}, nil
}

func syncFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
