package simulation

import (
	"flag"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	seeds  = flag.Uint64("seeds", 400, "how many seeds to run")
	first  = flag.Uint64("first", 0, "the first of them")
	replay = flag.Int64("seed", -1, "run only this seed, and print all that happens in it")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // the heap is tiny, and nearly all garbage
	m.Run()
}

func TestSeeds(t *testing.T) {
	if *replay >= 0 {
		if err := Run(Options{Seed: uint64(*replay), Trace: os.Stdout}); err != nil {
			t.Fatal(err)
		}
		return
	}
	const enoughFailures = 20
	var started, failures atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := started.Add(1); n <= *seeds && failures.Load() < enoughFailures; n = started.Add(1) {
				if err := Run(Options{Seed: *first + n - 1}); err != nil {
					failures.Add(1)
					t.Error(err)
				}
			}
		})
	}
	if workers.Wait(); t.Failed() {
		t.Log("to replay one: go test ./test/simulation -run Seeds -v -seed N")
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(20) {
		var traces [2]strings.Builder
		for i := range traces {
			_ = Run(Options{Seed: seed, Trace: &traces[i]}) // TestSeeds judges the outcome
		}
		if traces[0].Len() == 0 || traces[0].String() != traces[1].String() {
			t.Errorf("seed %d went two ways", seed)
		}
	}
}
