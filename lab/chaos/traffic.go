package chaos

import (
	"context"
	"sync"
	"time"
)

// traffic calls Services at a steady rate, however slowly they answer, and tallies the results.
type traffic struct {
	calls sync.WaitGroup

	mutex       sync.Mutex
	down        string
	sent        int
	failed      map[string]int // by Service
	lastFailure time.Time      // when the last request that failed was sent
}

// sendTraffic sends rate requests a second to each Service until stop is called.
func sendTraffic(services []*service, rate int) (t *traffic, stop func()) {
	t = &traffic{failed: map[string]int{}}
	ctx, cancel := context.WithCancel(context.Background())
	t.calls.Go(func() {
		for beat := time.Tick(time.Second / time.Duration(rate)); ; {
			select {
			case <-ctx.Done():
				return
			case <-beat:
				for _, s := range services {
					t.calls.Go(func() { t.call(s) })
				}
			}
		}
	})
	return t, func() { cancel(); t.calls.Wait() }
}

func (t *traffic) call(s *service) {
	t.mutex.Lock()
	down, began := t.down, time.Now()
	t.sent++
	t.mutex.Unlock()
	if s.answers(down) {
		return
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.failed[s.name]++
	if began.After(t.lastFailure) {
		t.lastFailure = began
	}
}

// avoid keeps requests from entering by a host that is down.
func (t *traffic) avoid(host string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.down = host
}

func (t *traffic) lastFailed() time.Time {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.lastFailure
}
