package enrolments

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/pki"
	"coracle/controlplane/view"
)

// call is something that a node has under way.
type call struct {
	claim pki.NodeClaim
	end   context.CancelCauseFunc
}

// Admit returns a context that ends, with a Dismissal as its cause, as soon as
// Check would fail. That may be at once. The caller must call done.
func (r *Register) Admit(ctx context.Context, claim pki.NodeClaim) (_ context.Context, done func()) {
	c := &call{claim: claim}
	ctx, c.end = context.WithCancelCause(ctx)
	r.mu.Lock()
	if r.calls[claim.Name] == nil {
		r.calls[claim.Name] = map[*call]struct{}{}
	}
	r.calls[claim.Name][c] = struct{}{}
	r.mu.Unlock()
	if err := r.Check(claim); err != nil {
		c.end(err)
	}
	return ctx, func() {
		c.end(nil)
		r.mu.Lock()
		defer r.mu.Unlock()
		if delete(r.calls[claim.Name], c); len(r.calls[claim.Name]) == 0 {
			delete(r.calls, claim.Name)
		}
	}
}

// Run ends the calls of nodes that are deleted, until ctx ends.
func (r *Register) Run(ctx context.Context) {
	due := view.NewDue()
	defer r.view.Track([]string{view.KindOf[*corev1.Node]()}, due.Add).Close()
	for {
		select {
		case <-due.Ready:
			for _, key := range due.Take() {
				r.endDismissed(key.Name)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (r *Register) endDismissed(name string) {
	r.mu.Lock()
	calls := slices.Collect(maps.Keys(r.calls[name]))
	r.mu.Unlock()
	for _, c := range calls {
		if err := r.Check(c.claim); err != nil {
			c.end(err)
		}
	}
}
