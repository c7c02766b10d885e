// Package localvolume names the marks by which the server and the agents know
// the volumes of the default storage class, which are folders on one node.
package localvolume

const (
	// Provisioner is the value of a StorageClass's provisioner field, and of
	// ProvisionedBy on the volumes made for it.
	Provisioner = "coracle/local"
	// ProvisionedBy is the annotation that says who made a volume.
	ProvisionedBy = "pv.kubernetes.io/provisioned-by"
	// RootAnnotation holds, on a Node, the folder that its volumes are in. A
	// volume's spec.local.path is that folder joined with the volume's name.
	RootAnnotation = "coracle/volume-root"
	// NodeAnnotation holds, on a volume, the name of the node that has its folder.
	NodeAnnotation = "coracle/node"
	// UsedAnnotation is on a volume that a pod has run with. If its folder is
	// missing then, data was lost, and no empty folder may hide that.
	UsedAnnotation = "coracle/used"
	// Finalizer holds a deleted volume until its node has removed the folder.
	Finalizer = "coracle/local-volume"
)
