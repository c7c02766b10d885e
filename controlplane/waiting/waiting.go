// Package waiting lets a write say that it now waits for something outside the server,
// such as a webhook, so that whoever runs it can give its place to another.
package waiting

import (
	"context"
	"sync"
)

type key struct{}

// Watch returns a context under which the first Begin calls yield. After stop, which
// reports whether yield ran, none does.
func Watch(ctx context.Context, yield func()) (_ context.Context, stop func() bool) {
	var once sync.Once
	yielded := false
	begin := func() { once.Do(func() { yielded = true; yield() }) }
	return context.WithValue(ctx, key{}, begin), func() bool {
		once.Do(func() {})
		return yielded
	}
}

// Begin says that the work of ctx is about to wait.
func Begin(ctx context.Context) {
	if begin, watched := ctx.Value(key{}).(func()); watched {
		begin()
	}
}
