package link

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const firstPatience, lastPatience = 4 * time.Second, 32 * time.Second

// patience is how long a server that has accepted a connection may take to answer on it. It
// doubles when it runs out: nodes that all gave up on a busy server and began again would keep it busy.
type patience struct{ extra atomic.Int64 }

func (p *patience) length() time.Duration { return firstPatience + time.Duration(p.extra.Load()) }

func (p *patience) reset() { p.extra.Store(0) }

func (p *patience) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	length := p.length()
	ctx, cancel := context.WithTimeout(ctx, length)
	return ctx, func() {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			p.extra.Store(int64(min(2*length, lastPatience) - firstPatience))
		}
		cancel()
	}
}
