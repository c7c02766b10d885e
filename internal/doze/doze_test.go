package doze

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnIdleProgramHasOneProcessorUntilWorkComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := runtime.GOMAXPROCS(0)
		go Run(t.Context())
		for range 2 {
			time.Sleep(10*period + time.Second)
			if got := runtime.GOMAXPROCS(0); got != 1 {
				t.Fatalf("idle on %d processors", got)
			}
			Wake()
			time.Sleep(period)
			if got := runtime.GOMAXPROCS(0); got != all {
				t.Fatalf("at work on %d processors of %d", got, all)
			}
		}
	})
}
