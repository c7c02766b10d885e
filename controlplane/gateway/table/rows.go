package table

import (
	"maps"
	"slices"

	protobuf "google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"coracle/controlplane/archives"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
	"coracle/internal/localvolume"
	"coracle/internal/nodeaddress"
	"coracle/internal/podrefs"
	"coracle/proto"
)

// rows maps a key to an object of the view, which is encoded only if it must
// be sent, or to a ready *proto.Entry, a *serviceRow or a memberRow.
type rows map[string]any

func encode(row any) *proto.Entry {
	switch row := row.(type) {
	case *corev1.Pod:
		return &proto.Entry{Value: &proto.Entry_Pod{Pod: proto.Encode(row)}}
	case *corev1.ConfigMap:
		return &proto.Entry{Value: &proto.Entry_ConfigMap{ConfigMap: proto.Encode(row)}}
	case *corev1.Secret:
		return &proto.Entry{Value: &proto.Entry_Secret{Secret: proto.Encode(row)}}
	case *corev1.PersistentVolume:
		return &proto.Entry{Value: &proto.Entry_Volume{Volume: proto.Encode(row)}}
	case *serviceRow:
		return row.Entry
	case memberRow:
		return row.entry()
	}
	return row.(*proto.Entry)
}

func unchanged(sent, current any) bool {
	switch current := current.(type) {
	case *proto.Entry:
		return protobuf.Equal(sent.(*proto.Entry), current)
	case *serviceRow:
		return protobuf.Equal(sent.(*serviceRow).Entry, current.Entry) && sent.(*serviceRow).targets.Equal(current.targets)
	case memberRow:
		return current.equals(sent.(memberRow))
	case *corev1.Pod:
		return sent == current || onlyEchoes(sent.(*corev1.Pod), current)
	}
	return sent == current
}

// onlyEchoes reports whether the newer pod tells its node nothing but the node's own reports.
func onlyEchoes(old, pod *corev1.Pod) bool {
	return old.Generation == pod.Generation && old.DeletionTimestamp.Equal(pod.DeletionTimestamp) &&
		maps.Equal(old.Labels, pod.Labels) && maps.Equal(old.Annotations, pod.Annotations) &&
		podstate.Finished(old) == podstate.Finished(pod) && len(pod.Spec.ReadinessGates) == 0
}

func podRows(r *view.Reader, node string) rows {
	pods, used := r.PodsOn(node), sets.New[view.Key]()
	result := make(rows, len(pods)+1)
	for _, pod := range pods {
		result["Pod "+string(pod.UID)] = pod
		refs := podrefs.Of(pod)
		for _, name := range refs.ConfigMaps {
			used.Insert(view.KeyFor[*corev1.ConfigMap](pod.Namespace, name))
		}
		for _, name := range refs.Secrets {
			used.Insert(view.KeyFor[*corev1.Secret](pod.Namespace, name))
		}
		for _, name := range refs.Claims {
			if claim := view.Get[*corev1.PersistentVolumeClaim](r, pod.Namespace, name); claim != nil && claim.Status.Phase == corev1.ClaimBound {
				used.Insert(view.KeyFor[*corev1.PersistentVolume]("", claim.Spec.VolumeName))
			}
		}
	}
	for key := range used {
		if object := r.Object(key); object != nil {
			result[key.String()] = object
		}
	}
	return result
}

func peerRows(r *view.Reader, subject view.Key) rows {
	node := view.Get[*corev1.Node](r, "", subject.Name)
	if node == nil || node.Spec.PodCIDR == "" || nodeaddress.Of(node) == "" {
		return nil
	}
	silent := view.Get[*reports.Silence](r, "", node.Name) != nil
	peer := &proto.Peer{Name: node.Name, Address: nodeaddress.Of(node), PodRange: node.Spec.PodCIDR, Ready: podstate.NodeReady(node) && !silent, Silent: silent}
	return rows{subject.String(): &proto.Entry{Value: &proto.Entry_Peer{Peer: peer}}}
}

func archiveRows(r *view.Reader, subject view.Key) rows {
	archive := view.Get[*archives.Archive](r, "", subject.Name)
	if archive == nil {
		return nil
	}
	return rows{subject.String(): &proto.Entry{Value: &proto.Entry_Archive{Archive: &proto.Archive{Number: archive.Number, Digest: archive.Digest}}}}
}

var discardedByNode = view.NewIndex(func(volume *corev1.PersistentVolume) []string {
	if node := volume.Annotations[localvolume.NodeAnnotation]; Discarded(volume, node) {
		return []string{node}
	}
	return nil
})

func discardedRows(r *view.Reader, node string) rows {
	result := rows{}
	for _, volume := range discardedByNode.Find(r, node) {
		result["discarded "+view.KeyOf(volume).String()] = &proto.Entry{Value: &proto.Entry_DiscardedVolume{DiscardedVolume: volume.Name}}
	}
	return result
}

// Discarded reports whether a volume waits only for the node to remove its folder.
func Discarded(volume *corev1.PersistentVolume, node string) bool {
	return volume.DeletionTimestamp != nil && volume.Annotations[localvolume.NodeAnnotation] == node &&
		volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete &&
		slices.Equal(volume.Finalizers, []string{localvolume.Finalizer})
}
