package compat

import (
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	storagev1 "k8s.io/api/storage/v1"

	"coracle/internal/localvolume"
)

//go:generate go test -run TestPageIsCurrent . -update

// table lists all that is not implemented. A reason reads as the end of an error message.
var table = slices.Concat(versionRules(), podRules(), storageRules(), clusterRules(), addOnRules())

// versionRules cover the fields that only the Go types have.
func versionRules() []*rule {
	return []*rule{
		refuse("it is behind a feature gate that is off in Kubernetes 1.34; remove it",
			set[corev1.PodSpec]("hostnameOverride"),
			set[corev1.Container]("restartPolicyRules"),
			set[corev1.Lifecycle]("stopSignal"),
			set[corev1.EnvVarSource]("fileKeyRef"),
			set[corev1.VolumeSource]("image"),
			set[corev1.VolumeProjection]("clusterTrustBundle", "podCertificate"),
			set[coordinationv1.LeaseSpec]("strategy", "preferredHolder")),
		refuse("it is newer than Kubernetes 1.34; remove it",
			set[corev1.PodSpec]("schedulingGroup", "evictionResponders"),
			set[corev1.HTTPGetAction]("protocol"),
			set[corev1.GRPCAction]("mode"),
			set[corev1.VolumeMount]("bindMountOptions"),
			set[corev1.EmptyDirVolumeSource]("mode"),
			set[corev1.SecretVolumeSource]("defaultUser"),
			set[corev1.ConfigMapVolumeSource]("defaultUser"),
			set[corev1.DownwardAPIVolumeSource]("defaultUser"),
			set[corev1.ProjectedVolumeSource]("defaultUser"),
			set[corev1.KeyToPath]("user"),
			set[corev1.DownwardAPIVolumeFile]("user"),
			set[corev1.ServiceAccountTokenProjection]("user"),
			set[corev1.NodeSpec]("podPreemptionPolicy"),
			set[batchv1.JobSpec]("scheduling")),
	}
}

func podRules() []*rule {
	type resources = corev1.ResourceRequirements
	limits := func(r *resources) corev1.ResourceList { return r.Limits }
	return []*rule{
		refuse("there is no dynamic resource allocation; reach a device through a hostPath volume",
			set[corev1.PodSpec]("resourceClaims"), set[resources]("claims")),
		refuse("a pod has no budget of its own; set resources on its containers",
			setTo("resources", "", func(s *corev1.PodSpec) bool { return len(s.Resources.Limits)+len(s.Resources.Requests) > 0 })),
		refuse("pods get no huge pages; ask for memory",
			keyed("limits", limits, "hugepages-*"),
			setTo("medium", "other than `Memory`", func(v *corev1.EmptyDirVolumeSource) bool { return v.Medium != corev1.StorageMediumMemory })),
		refuse("pods get no user namespace; use runAsUser and runAsNonRoot",
			setTo("hostUsers", "`false`", func(s *corev1.PodSpec) bool { return !*s.HostUsers }),
			setTo("procMount", "`Unmasked`", func(c *corev1.SecurityContext) bool { return *c.ProcMount == corev1.UnmaskedProcMount })),
		refuse("every node runs Linux",
			setTo("name", "`windows`", func(os *corev1.PodOS) bool { return os.Name == corev1.Windows }),
			setTo("hostProcess", "`true`", func(o *corev1.WindowsSecurityContextOptions) bool { return *o.HostProcess })),
		refuse("a hook cannot open a socket, in Kubernetes either; use exec, httpGet or sleep",
			set[corev1.LifecycleHandler]("tcpSocket")),
		warn("every node runs Linux",
			set[corev1.PodSecurityContext]("windowsOptions"), set[corev1.SecurityContext]("windowsOptions")),
		warn("containers and volumes get no SELinux labels",
			set[corev1.SELinuxOptions]("user", "role", "type", "level"), set[corev1.PodSecurityContext]("seLinuxChangePolicy")),
		warn("a running pod cannot be resized", set[corev1.Container]("resizePolicy")),
		warn("the disk space of a container is not capped; an emptyDir's sizeLimit is enforced",
			keyed("limits", limits, "ephemeral-storage")),
		warn("a pod's traffic is not shaped", annotated("kubernetes.io/ingress-bandwidth", "kubernetes.io/egress-bandwidth")),
	}
}

func storageRules() []*rule {
	drivers := []string{
		"awsElasticBlockStore", "azureDisk", "azureFile", "cephfs", "cinder", "csi", "fc", "flexVolume", "flocker", "gcePersistentDisk",
		"glusterfs", "iscsi", "photonPersistentDisk", "portworxVolume", "quobyte", "rbd", "scaleIO", "storageos", "vsphereVolume",
	}
	type (
		claim  = corev1.PersistentVolumeClaimSpec
		volume = corev1.PersistentVolumeSpec
		class  = storagev1.StorageClass
	)
	local := func(c *class) bool { return c.Provisioner == localvolume.Provisioner }
	return []*rule{
		refuse("there is no driver for this kind of volume; use nfs, hostPath or a claim of the default storage class",
			set[corev1.VolumeSource](drivers...), set[corev1.PersistentVolumeSource](drivers...)),
		refuse("Kubernetes has disabled it too; clone into an emptyDir from an init container", set[corev1.VolumeSource]("gitRepo")),
		refuse("a volume is a folder, never a raw device; mount the device on its node and use a local volume",
			set[corev1.Container]("volumeDevices"),
			setTo("volumeMode", "`Block`", func(c *claim) bool { return *c.VolumeMode == corev1.PersistentVolumeBlock }),
			setTo("volumeMode", "`Block`", func(v *volume) bool { return *v.VolumeMode == corev1.PersistentVolumeBlock })),
		refuse("a new volume starts empty; fill it from an init container", set[claim]("dataSource", "dataSourceRef")),
		refuse("there is no VolumeAttributesClass; remove it",
			setTo("volumeAttributesClassName", "", func(c *claim) bool { return *c.VolumeAttributesClassName != "" }),
			set[volume]("volumeAttributesClassName")),
		refuse("volumes are not scrubbed for reuse; use Retain or Delete",
			setTo("persistentVolumeReclaimPolicy", "`Recycle`", func(v *volume) bool {
				return v.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle
			})),
		refuse("a folder on a node takes no options; remove them",
			setTo("mountOptions", "without `nfs`", func(v *volume) bool { return v.NFS == nil }),
			setTo("parameters", "with `"+localvolume.Provisioner+"`", local),
			setTo("mountOptions", "with `"+localvolume.Provisioner+"`", local)),
		refuse("it is the old form of a field; use spec.mountOptions", annotated(corev1.MountOptionAnnotation)),
		warn("a volume adds no group to its pods; use supplementalGroups", annotated("pv.beta.kubernetes.io/gid")),
		warn("only "+localvolume.Provisioner+" is built in; this class's claims wait for volumes that you or your own provisioner make",
			setTo("provisioner", "any other", func(c *class) bool { return !local(c) && c.Provisioner != "kubernetes.io/no-provisioner" })),
		warn("a local volume is an existing folder, and is not formatted", set[corev1.LocalVolumeSource]("fsType")),
		warn("a volume's size is not capped", set[corev1.VolumeResourceRequirements]("limits")),
	}
}

func clusterRules() []*rule {
	measured := func(name corev1.ResourceName) bool {
		return name == corev1.ResourceCPU || name == corev1.ResourceMemory
	}
	const unmeasured = "other than `cpu` and `memory`"
	return []*rule{
		refuse("only cpu and memory are measured; scale on those, or on an adapter's metric",
			setTo("name", unmeasured, func(s *autoscalingv2.ResourceMetricSource) bool { return !measured(s.Name) }),
			setTo("name", unmeasured, func(s *autoscalingv2.ContainerResourceMetricSource) bool { return !measured(s.Name) })),
		refuse("Kubernetes has removed it too; remove it", set[corev1.NodeSpec]("configSource", "externalID")),
		refuse("it is the old form of a field; use spec.loadBalancerSourceRanges", annotated(corev1.AnnotationLoadBalancerSourceRangesKey)),
		warn("traffic is spread over all ready endpoints, near or far",
			set[corev1.ServiceSpec]("trafficDistribution"), set[discoveryv1.Endpoint]("hints"),
			annotated(corev1.AnnotationTopologyMode, corev1.DeprecatedAnnotationTopologyAwareHints)),
		warn("only IPv4 endpoints get traffic",
			setTo("addressType", "other than `IPv4`", func(s *discoveryv1.EndpointSlice) bool { return s.AddressType != discoveryv1.AddressTypeIPv4 })),
		warn("a pod may mount any Secret of its namespace", annotated("kubernetes.io/enforce-mountable-secrets")),
	}
}
