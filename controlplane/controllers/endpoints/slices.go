package endpoints

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

const endpointsPerSlice = 100

// sliceSet is the EndpointSlices that one manager keeps for one owner.
type sliceSet struct {
	owner   view.Object
	manager string
	labels  map[string]string
}

// draft is what one slice should hold. Stored is nil for a new slice.
type draft struct {
	group
	stored *discoveryv1.EndpointSlice
}

// reconcile plans few writes: an endpoint stays in its slice, so a change to one
// pod rewrites one slice, and a slice that is no longer needed is used again.
func (s sliceSet) reconcile(r *view.Reader, wanted groups) (p plan.Plan) {
	if s.owner.GetDeletionTimestamp() != nil { // the garbage collector has them now
		return p
	}
	stored := map[string][]*discoveryv1.EndpointSlice{}
	var spare []*discoveryv1.EndpointSlice
	for _, slice := range view.ControlledBy[*discoveryv1.EndpointSlice](r, s.owner) {
		switch key := groupKey(slice.AddressType, slice.Ports); {
		case slice.Labels[discoveryv1.LabelManagedBy] != s.manager || slice.DeletionTimestamp != nil:
		case wanted[key] != nil:
			stored[key] = append(stored[key], slice)
		default:
			spare = append(spare, slice)
		}
	}
	var drafts []draft
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		filled, emptied := distribute(*wanted[key], stored[key])
		drafts, spare = append(drafts, filled...), append(spare, emptied...)
	}
	for _, d := range drafts {
		reusable := slices.IndexFunc(spare, func(slice *discoveryv1.EndpointSlice) bool { return slice.AddressType == d.family })
		if d.stored == nil && reusable >= 0 {
			d.stored = spare[reusable]
			spare = slices.Delete(spare, reusable, reusable+1)
		}
		p.Add(s.writes(d)...)
	}
	for _, slice := range spare {
		p.Do(plan.Delete, slice)
	}
	return p
}

// identity tells endpoints apart. Pods on the host's network share an address.
type identity struct{ address, target string }

func identityOf(endpoint discoveryv1.Endpoint) (id identity) {
	if len(endpoint.Addresses) > 0 {
		id.address = endpoint.Addresses[0]
	}
	if endpoint.TargetRef != nil {
		id.target = endpoint.TargetRef.Name
	}
	return id
}

// distribute shares a group's endpoints among its stored slices, and new ones if need be.
func distribute(wanted group, stored []*discoveryv1.EndpointSlice) (drafts []draft, emptied []*discoveryv1.EndpointSlice) {
	unplaced := make(map[identity]discoveryv1.Endpoint, len(wanted.endpoints))
	for _, endpoint := range wanted.endpoints {
		unplaced[identityOf(endpoint)] = endpoint
	}
	place := func(d *draft, id identity) {
		if endpoint, waiting := unplaced[id]; waiting {
			d.endpoints = append(d.endpoints, endpoint)
			delete(unplaced, id)
		}
	}
	blank := group{family: wanted.family, ports: wanted.ports}
	for _, slice := range stored {
		d := draft{blank, slice}
		for _, endpoint := range slice.Endpoints {
			place(&d, identityOf(endpoint))
		}
		if len(d.endpoints) > 0 {
			drafts = append(drafts, d)
		} else {
			emptied = append(emptied, slice)
		}
	}
	if len(drafts) == 0 {
		drafts = []draft{{group: blank}}
	}
	next := 0
	for _, endpoint := range wanted.endpoints {
		if _, waiting := unplaced[identityOf(endpoint)]; !waiting {
			continue
		}
		for len(drafts[next].endpoints) >= endpointsPerSlice {
			if next++; next == len(drafts) {
				drafts = append(drafts, draft{group: blank})
			}
		}
		place(&drafts[next], identityOf(endpoint))
	}
	return drafts, emptied
}

func (s sliceSet) writes(d draft) []plan.Write {
	labels := map[string]string{}
	maps.Copy(labels, s.labels)
	labels[discoveryv1.LabelServiceName], labels[discoveryv1.LabelManagedBy] = s.owner.GetName(), s.manager
	slice, verb := &discoveryv1.EndpointSlice{AddressType: d.family}, plan.Create
	if d.stored == nil {
		owner := metav1.NewControllerRef(s.owner, corev1.SchemeGroupVersion.WithKind(view.KeyOf(s.owner).Kind))
		slice.Namespace, slice.GenerateName, slice.OwnerReferences = s.owner.GetNamespace(), s.owner.GetName()+"-", []metav1.OwnerReference{*owner}
	} else if d.matchesStored() && maps.Equal(labels, d.stored.Labels) {
		return nil
	} else {
		slice.ObjectMeta, verb = d.stored.ObjectMeta, plan.Update
	}
	slice.Labels, slice.Ports, slice.Endpoints = labels, d.ports, d.endpoints
	failed := plan.Warning(s.owner, "FailedToUpdateEndpointSlices", "{error}")
	return []plan.Write{{Verb: verb, Object: slice.DeepCopy(), Failed: failed}}
}

func (d draft) matchesStored() bool {
	return groupKey(d.family, d.ports) == groupKey(d.stored.AddressType, d.stored.Ports) &&
		slices.EqualFunc(d.endpoints, d.stored.Endpoints, func(a, b discoveryv1.Endpoint) bool { return reflect.DeepEqual(a, b) })
}
