// Package doze makes an idle program cheap. With more than one processor, each timer that
// fires has the Go runtime wake other threads to look for work, and that is most of
// what an idle server or agent spends. So a program that idles runs on one, and gives
// back the memory that its last work left over.
package doze

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	period = 3 * time.Second
	// A program that uses more of a period than this is at work.
	idleUse = period / 50
	// A collection is worth its cost after this many bytes were allocated.
	trimAfter = 8 << 20
)

var (
	switching sync.Mutex
	dozing    atomic.Bool
	stirred   atomic.Bool // since the last look
)

// Wake says that work has come. Without it, work has one processor for up to a period.
func Wake() {
	if !stirred.Load() {
		stirred.Store(true)
	}
	if dozing.Load() {
		set(false)
	}
}

func set(doze bool) {
	switching.Lock()
	defer switching.Unlock()
	switch {
	case dozing.Swap(doze) == doze:
	case doze:
		runtime.GOMAXPROCS(1)
	default:
		runtime.SetDefaultGOMAXPROCS()
	}
}

// Run dozes whenever the program is idle, until ctx ends.
func Run(ctx context.Context) {
	defer set(false)
	used, trimmed := cpuTime(), uint64(0)
	for tick := time.Tick(period); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		idle := !stirred.Swap(false) && cpuTime()-used < idleUse
		if idle && allocated()-trimmed > trimAfter {
			runtime.GC() // it takes two collections to empty a sync.Pool
			debug.FreeOSMemory()
			trimmed = allocated()
		}
		set(idle && !stirred.Load())
		used = cpuTime()
	}
}

func cpuTime() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // it fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
