package scheduler

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"coracle/internal/claimrules"
)

// Reservation ties an unbound claim to the pod's node: to an existing Volume or,
// when that is nil, to one that is to be made there.
type Reservation struct {
	Claim  *corev1.PersistentVolumeClaim
	Volume *corev1.PersistentVolume
	// Made says that an earlier decision made it: the pod only has to wait.
	Made bool
}

// storage is the source's volumes plus the reservations made so far.
type storage struct {
	source  Source
	volumes func() []*corev1.PersistentVolume
	taken   map[string]*corev1.PersistentVolume
	// pinned holds the node of each claim that an earlier pod has reserved for.
	pinned map[objectName]string
}

func newStorage(source Source) storage {
	return storage{source, sync.OnceValue(source.Volumes), map[string]*corev1.PersistentVolume{}, map[objectName]string{}}
}

// claims is what one pod needs of storage.
type claims struct {
	bound   []*corev1.PersistentVolume
	unbound []*corev1.PersistentVolumeClaim
	// exclusive names the claims that only one pod may use.
	exclusive []string
}

// claimsOf fails when a claim keeps the pod off every node.
func (s storage) claimsOf(pod *corev1.Pod) (found claims, err error) {
	for _, use := range claimrules.Uses(pod) {
		claim := s.source.Claim(pod.Namespace, use.Claim)
		if err := usable(pod, use, claim); err != nil {
			return found, err
		}
		if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
			found.exclusive = append(found.exclusive, claim.Name)
		}
		switch {
		case claimrules.Bound(claim):
			volume := s.source.Volume(claim.Spec.VolumeName)
			if volume == nil || claim.Status.Phase == corev1.ClaimLost {
				return found, fmt.Errorf("persistentvolumeclaim %q bound to non-existent persistentvolume %q", claim.Name, claim.Spec.VolumeName)
			}
			found.bound = append(found.bound, volume)
		case claim.Spec.VolumeName != "" || !claimrules.WaitsForPod(s.classOf(claim)):
			return found, errors.New("pod has unbound immediate PersistentVolumeClaims")
		case !slices.Contains(found.unbound, claim):
			found.unbound = append(found.unbound, claim)
		}
	}
	return found, nil
}

func usable(pod *corev1.Pod, use claimrules.Use, claim *corev1.PersistentVolumeClaim) error {
	switch {
	case claim == nil && use.Template != nil:
		return fmt.Errorf("waiting for ephemeral volume controller to create the persistentvolumeclaim %q", use.Claim)
	case claim == nil:
		return fmt.Errorf("persistentvolumeclaim %q not found", use.Claim)
	case claim.DeletionTimestamp != nil:
		return fmt.Errorf("persistentvolumeclaim %q is being deleted", use.Claim)
	case use.Template != nil:
		return ephemeral.VolumeIsForPod(pod, claim)
	}
	return nil
}

func (s storage) classOf(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	return s.source.StorageClass(volumehelpers.GetPersistentVolumeClaimClass(claim))
}

// reservationsOn finds each claim a volume on the node, or a provisioner that can make one.
func (s storage) reservationsOn(n *node, unbound []*corev1.PersistentVolumeClaim) (reservations []Reservation, possible bool) {
	taken := s.taken
	for _, claim := range unbound {
		reservation := Reservation{Claim: claim}
		if pinned, is := s.pinned[objectName{claim.Namespace, claim.Name}]; is {
			if pinned != n.Name {
				return nil, false
			}
			reservation.Made = true
		} else if selected := claim.Annotations[volumehelpers.AnnSelectedNode]; selected != "" {
			if selected != n.Name {
				return nil, false
			}
			reservation.Made = true
		} else if reservation.Volume = claimrules.Match(claim, s.volumes(), n.Node, taken); reservation.Volume != nil {
			reservation.Made = reservation.Volume.Spec.ClaimRef != nil
			taken = maps.Clone(taken)
			taken[reservation.Volume.Name] = reservation.Volume
		} else if claimrules.Reserved(claim, s.volumes()) != nil || !claimrules.ProvisionableOn(s.classOf(claim), n.Node) {
			return nil, false
		}
		reservations = append(reservations, reservation)
	}
	return reservations, true
}

func volumesReachable(p *candidate, n *node) []string {
	for _, volume := range p.claims.bound {
		if volumehelpers.CheckNodeAffinity(volume, n.Labels) != nil {
			return []string{"node(s) didn't match PersistentVolume's node affinity"}
		}
	}
	if _, possible := p.cluster.storage.reservationsOn(n, p.claims.unbound); !possible {
		return []string{"node(s) didn't find available persistent volumes to bind"}
	}
	return nil
}

func exclusiveClaimsFree(p *candidate, _ *node) []string {
	namespace := p.Namespace
	for _, name := range p.claims.exclusive {
		users := p.cluster.tally("claim "+namespace+"/"+name, func(t *tenant) bool {
			return t.Namespace == namespace && claimrules.UsedBy(t.Pod, name)
		})
		if slices.Max(users) > 0 {
			return []string{"node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"}
		}
	}
	return nil
}

func (p *candidate) reserveVolumes(n *node) []Reservation {
	s := p.cluster.storage
	reservations, _ := s.reservationsOn(n, p.claims.unbound)
	for _, reservation := range reservations {
		s.pinned[objectName{reservation.Claim.Namespace, reservation.Claim.Name}] = n.Name
		if reservation.Volume != nil {
			s.taken[reservation.Volume.Name] = reservation.Volume
		}
	}
	return reservations
}
