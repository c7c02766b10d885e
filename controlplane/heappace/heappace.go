// Package heappace collects a large heap less often, where there is memory to spare.
// Marking costs about twice as much for each byte once the heap has outgrown the caches.
package heappace

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	usual, most = 100, 250 // as GOGC
	smallHeap   = 32 << 20
	perPercent  = 2 << 20
)

// percent never asks for more than the usual where the heap would pass a quarter of the room.
func percent(live, room int64) int {
	if live <= smallHeap {
		return usual
	}
	wanted, affordable := usual+(live-smallHeap)/perPercent, (room/4-live)*100/live
	return int(max(usual, min(wanted, affordable, most)))
}

// Start sets the pace anew after each collection, unless the user has set GOGC.
func Start() {
	room, err := memlimit.FromSystem()
	if err != nil || os.Getenv("GOGC") != "" {
		return
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		room = min(room, limit)
	}
	setPace(int64(room))
}

func setPace(room int64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percent(int64(live[0].Value.Uint64()), room))
	runtime.AddCleanup(new(*byte), setPace, room) // the next collection finds it unreachable
}
