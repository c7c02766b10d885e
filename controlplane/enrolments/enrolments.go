// Package enrolments decides whose certificate speaks for a node.
//
// Each join under a name gets a higher generation, which is in the certificate. The
// record of a name holds its latest generation, and the UID of the Node that it
// registered. So a later join ends a certificate, and so does deleting that Node,
// with no second write that a crash could lose.
//
// A generation above the record's is taken on: only the cluster's authority can have
// issued it, so it is from after the backup that the store was restored from.
// Certificates of the first release have generation zero.
package enrolments

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/moby/locker"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/pki"
	"coracle/controlplane/store"
	"coracle/controlplane/view"
)

const notePrefix = store.TrustNotes + "node/"

type record struct {
	Generation int64 `json:"generation"`
	// Node is empty until the node has registered.
	Node types.UID `json:"node,omitempty"`
}

// Dismissal is the reason why a certificate no longer speaks for its node.
type Dismissal string

func (d Dismissal) Error() string { return string(d) }

// judge takes the UID of the Node as it is now, which is empty if there is none.
func (r record) judge(claim pki.NodeClaim, present types.UID) error {
	switch {
	case claim.Generation < r.Generation:
		return Dismissal(fmt.Sprintf("another machine has joined as node %q; join this one under another name, with a token", claim.Name))
	case claim.Generation == r.Generation && r.Node != "" && r.Node != present:
		return Dismissal(fmt.Sprintf("node %q was deleted; join it again with a token", claim.Name))
	}
	return nil
}

// Register holds the records for one tenure of the active server.
type Register struct {
	store *store.Store
	view  *view.View

	writing locker.Locker // by name, held while a record is decided and stored
	mu      sync.Mutex
	records map[string]record
	calls   map[string]map[*call]struct{} // by node
}

// Open reads the records, and gives one to each Node that lacks it. The view must be current.
func Open(ctx context.Context, log *slog.Logger, s *store.Store, v *view.View) (*Register, error) {
	r := &Register{store: s, view: v, records: map[string]record{}, calls: map[string]map[*call]struct{}{}}
	stored, err := s.Notes(ctx, notePrefix)
	if err != nil {
		return nil, err
	}
	for name, value := range stored {
		var kept record
		if err := json.Unmarshal(value, &kept); err != nil {
			return nil, fmt.Errorf("read the enrolment of node %q: %w", name, err)
		}
		r.records[name] = kept
	}
	var nodes []*corev1.Node
	v.Read(func(reader *view.Reader) { nodes = view.All[*corev1.Node](reader) })
	for _, node := range nodes {
		if kept := r.records[node.Name]; kept.Node == "" {
			kept.Node = node.UID
			if err := r.put(ctx, node.Name, kept); err != nil {
				// The disk may be full, and the cluster can still be read.
				log.Warn("a node's enrolment is not stored yet", "node", node.Name, "cause", err)
				r.records[node.Name] = kept
			}
		}
	}
	return r, nil
}

func (r *Register) lock(name string) (unlock func()) {
	r.writing.Lock(name)
	return func() { _ = r.writing.Unlock(name) } // it fails only for a name that is not locked
}

// Enrol starts a new generation of a name, which ends the older ones' calls.
func (r *Register) Enrol(ctx context.Context, name string, now time.Time) (pki.NodeClaim, error) {
	defer r.lock(name)()
	// The time keeps it above those that a restore has made the store forget.
	claim := pki.NodeClaim{Name: name, Generation: max(r.record(name).Generation+1, now.UnixMilli())}
	return claim, r.put(ctx, name, record{claim.Generation, r.present(name)})
}

// Bind ties a certificate to its Node, which must be in the view.
func (r *Register) Bind(ctx context.Context, claim pki.NodeClaim) error {
	defer r.lock(claim.Name)()
	kept, bound := r.record(claim.Name), record{claim.Generation, r.present(claim.Name)}
	if err := kept.judge(claim, bound.Node); err != nil || kept == bound {
		return err
	}
	return r.put(ctx, claim.Name, bound)
}

// Check fails with a Dismissal if the certificate no longer speaks for its node.
func (r *Register) Check(claim pki.NodeClaim) error {
	kept := r.record(claim.Name) // first, or a Node that is bound meanwhile would look deleted
	return kept.judge(claim, r.present(claim.Name))
}

// Carried returns the records as they are to be after a restore, which brings back
// other Nodes: a certificate works afterwards if it works now.
func (r *Register) Carried() (entries []store.Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, kept := range r.records {
		carried := record{Generation: kept.Generation}
		if kept.judge(pki.NodeClaim{Generation: kept.Generation}, r.present(name)) != nil {
			carried.Node = "deleted"
		}
		entries = append(entries, r.store.Note(notePrefix+name).Entry(carried.encode()))
	}
	return entries
}

func (r record) encode() []byte {
	encoded, _ := json.Marshal(r) // plain data always encodes
	return encoded
}

func (r *Register) record(name string) record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.records[name]
}

func (r *Register) present(name string) types.UID {
	if node := view.Lookup[*corev1.Node](r.view, "", name); node != nil {
		return node.UID
	}
	return ""
}

func (r *Register) put(ctx context.Context, name string, next record) error {
	if err := r.store.Note(notePrefix+name).Write(ctx, next.encode()); err != nil {
		return fmt.Errorf("store the enrolment of node %q: %w", name, err)
	}
	r.mu.Lock()
	r.records[name] = next
	r.mu.Unlock()
	r.endDismissed(name)
	return nil
}
