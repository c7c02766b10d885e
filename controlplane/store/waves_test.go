package store

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyABusyStoresWritesWaitAndThenGoTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w waves
		began, went := time.Now(), make(chan time.Duration)
		for range busyWrites {
			w.join()
		}
		if waited := time.Since(began); waited > 0 {
			t.Fatalf("the first writes waited %v", waited)
		}
		for range 3 {
			go func() {
				w.join()
				went <- time.Since(began)
			}()
			time.Sleep(wavePeriod / 4)
		}
		for range 3 {
			if at := <-went; at != wavePeriod {
				t.Errorf("a write went after %v", at)
			}
		}
	})
}
