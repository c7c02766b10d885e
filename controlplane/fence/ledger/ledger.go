// Package ledger is the fence's durable record, and what the server tells nodes
// on the strength of it. It does no I/O and reads no clock.
//
// A gate opens only for a pod that the ledger lists, on a node that it gives an
// epoch. A pod leaves it only when its node has confirmed the gate shut, or the
// node's last lease has run out. It outlives pods and Nodes, so deleting those
// by force proves nothing and breaks nothing.
package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Name is that of the ConfigMap in kube-system that stores the ledger. It is
// made for the first fenced pod.
const Name = "coracle-fence"

// dataKey carries the format's version.
const dataKey = "v1.json"

// State is where a pod stands with the fence.
type State string

// The states. A pod's identity is taken in the first three.
const (
	// Adopting is for a pod that may run with no gate, until its node confirms one.
	Adopting State = "adopting"
	// Held is for a pod that has a network while its node has a lease.
	Held State = "held"
	// Ending is for a pod that is over, but whose gate may still be open.
	Ending State = "ending"
	// Fenced is for a pod whose lease has run out for good. Other nodes drop its
	// packets until its own node confirms that too.
	Fenced State = "fenced"
	// Freed is for a pod whose workload no longer asks for the fence.
	Freed State = "freed"
)

// Hold is one pod's entry.
type Hold struct {
	UID       types.UID `json:"uid"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Identity  string    `json:"identity"`
	Node      string    `json:"node"`
	IP        string    `json:"ip,omitempty"`
	State     State     `json:"state"`
}

// Leased reports whether the pod's gate may open.
func (h Hold) Leased() bool { return h.State == Held || h.State == Adopting }

// Ledger is a copy of the record, which its reader may change.
type Ledger struct {
	// Serial counts the writes. A new epoch is the serial of the write that made it, so none comes twice.
	Serial uint64 `json:"serial"`
	// Lease is the longest that any running lease can be.
	Lease time.Duration `json:"lease"`
	// Restoration is the last restore that the ledger has taken account of.
	Restoration string `json:"restoration,omitempty"`
	// Recovering says that pods which are not listed may still have leases. No node has an epoch meanwhile.
	Recovering bool `json:"recovering,omitempty"`
	// Epochs holds each node's live epoch. To revoke one is to remove it.
	Epochs map[string]uint64 `json:"epochs,omitempty"`
	Holds  []Hold            `json:"holds,omitempty"`

	stored *corev1.ConfigMap
}

// Read returns the stored ledger. Its Serial is zero if there is none, or none that can be read.
func Read(r *view.Reader) *Ledger {
	stored := view.Get[*corev1.ConfigMap](r, metav1.NamespaceSystem, Name)
	l := &Ledger{stored: stored}
	if stored != nil && json.Unmarshal([]byte(stored.Data[dataKey]), l) != nil {
		return &Ledger{stored: stored}
	}
	return l
}

// Version names the stored content. Unlike Serial, it also tells apart the
// histories that a restore forks.
func (l *Ledger) Version() string {
	if l.stored == nil {
		return ""
	}
	sum := sha256.Sum256([]byte(l.stored.Data[dataKey]))
	return hex.EncodeToString(sum[:12])
}

// Find returns a pod's hold, or one with no state.
func (l *Ledger) Find(pod types.UID) Hold {
	if i := slices.IndexFunc(l.Holds, func(h Hold) bool { return h.UID == pod }); i >= 0 {
		return l.Holds[i]
	}
	return Hold{}
}

// Writes stores the changes made since Read, if there are any, with the next serial.
func (l *Ledger) Writes() []plan.Write {
	write := plan.Write{Verb: plan.Update}
	object := l.stored.DeepCopy()
	if object == nil {
		write.Verb, object = plan.Create, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: Name}}
	} else if l.encode() == object.Data[dataKey] {
		return nil
	}
	next := *l
	next.Serial++
	object.Data, write.Object = map[string]string{dataKey: next.encode()}, object
	return []plan.Write{write}
}

func (l *Ledger) encode() string {
	text, _ := json.Marshal(l) // no field can fail
	return string(text)
}
