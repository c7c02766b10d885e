package admission

import (
	"context"
	"sync"
)

// A write holds what it has reserved on its way to the store.
type write struct {
	mu       sync.Mutex
	releases []func()
}

type writeKey struct{}

// Begin returns a context for one write, and what to call once that has ended.
func Begin(ctx context.Context) (_ context.Context, end func()) {
	ctx = context.WithValue(ctx, writeKey{}, &write{})
	return ctx, func() { Release(ctx) }
}

// Hold keeps a reservation until the write ends or, outside Begin, until ctx does.
func Hold(ctx context.Context, release func()) {
	w, begun := ctx.Value(writeKey{}).(*write)
	if !begun {
		context.AfterFunc(ctx, release)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.releases = append(w.releases, release)
}

// Release gives back all that the write holds. A write that is tried again starts with it.
func Release(ctx context.Context) {
	if w, begun := ctx.Value(writeKey{}).(*write); begun {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, release := range w.releases {
			release()
		}
		w.releases = nil
	}
}
