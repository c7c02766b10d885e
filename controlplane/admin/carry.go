package admin

import (
	"context"

	"coracle/controlplane/store"
)

// keepingTrust has the present tokens and enrolments replace a backup's, so that a restore undoes no revocation.
func (a *Admin) keepingTrust(ctx context.Context, saved store.Entries) store.Entries {
	return func(yield func(store.Entry, error) bool) {
		for entry, err := range saved {
			if err == nil && entry.OfTrust() {
				continue
			}
			if !yield(entry, err) || err != nil {
				return
			}
		}
		// Only now, since a backup can take minutes to arrive.
		if !yield(a.Tokens.Carried(ctx)) {
			return
		}
		for _, entry := range a.Enrolments.Carried() {
			if !yield(entry, nil) {
				return
			}
		}
	}
}
