package registry

import (
	"context"
	"slices"
	"sync"
)

// heldLocks are those that one write has taken on its way. It takes them when it is
// admitted, and not before, so that a patch that is slow to work out holds up nobody.
type heldLocks []sync.Locker

type heldLocksKey struct{}

// withLocks returns a context for one write, and what to call once that has ended.
func withLocks(ctx context.Context) (_ context.Context, release func()) {
	held := &heldLocks{}
	return context.WithValue(ctx, heldLocksKey{}, held), func() {
		for _, lock := range *held {
			lock.Unlock()
		}
	}
}

// hold takes a lock for the rest of the write. One that is tried again holds it already.
func hold(ctx context.Context, lock sync.Locker) {
	if held := ctx.Value(heldLocksKey{}).(*heldLocks); !slices.Contains(*held, lock) {
		lock.Lock()
		*held = append(*held, lock)
	}
}
