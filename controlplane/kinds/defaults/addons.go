package defaults

import (
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// RuntimeClass rounds the overhead as a pod's is rounded.
func RuntimeClass(class *nodev1.RuntimeClass) {
	if class.Overhead != nil {
		roundUp(class.Overhead.PodFixed)
	}
}

// CSIDriver describes a driver of persistent volumes that must be attached.
func CSIDriver(driver *storagev1.CSIDriver) {
	spec := &driver.Spec
	pointer(&spec.AttachRequired, true)
	pointer(&spec.FSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	for _, option := range []**bool{&spec.PodInfoOnMount, &spec.StorageCapacity, &spec.RequiresRepublish, &spec.SELinuxMount} {
		pointer(option, false)
	}
	if len(spec.VolumeLifecycleModes) == 0 {
		spec.VolumeLifecycleModes = []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent}
	}
}

// FlowSchema defaults the precedence.
func FlowSchema(schema *flowcontrolv1.FlowSchema) { value(&schema.Spec.MatchingPrecedence, 1000) }

// PriorityLevel defaults a level's shares and queues.
func PriorityLevel(level *flowcontrolv1.PriorityLevelConfiguration) {
	if exempt := level.Spec.Exempt; exempt != nil {
		pointer(&exempt.NominalConcurrencyShares, 0)
		pointer(&exempt.LendablePercent, 0)
	}
	if limited := level.Spec.Limited; limited != nil {
		pointer(&limited.NominalConcurrencyShares, 30)
		pointer(&limited.LendablePercent, 0)
		if queuing := limited.LimitResponse.Queuing; queuing != nil {
			value(&queuing.Queues, 64)
			value(&queuing.HandSize, 8)
			value(&queuing.QueueLengthLimit, 50)
		}
	}
}
