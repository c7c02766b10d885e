package store

import (
	"sync"
	"time"
)

const (
	// busyWrites at once mean that the server has work enough to do while they wait.
	busyWrites = 16
	wavePeriod = 5 * time.Millisecond
)

// waves lets a busy store's writes go together. A round among the members costs each a
// flush and several wake-ups however few writes it carries, and etcd begins one as soon as it can.
type waves struct {
	mu      sync.Mutex
	writing int
	next    chan struct{} // nil while no write waits
}

// join returns at once unless the store is busy.
func (w *waves) join() (leave func()) {
	w.mu.Lock()
	if w.writing++; w.writing > busyWrites && w.next == nil {
		w.next = make(chan struct{})
		time.AfterFunc(wavePeriod, w.release)
	}
	next := w.next
	w.mu.Unlock()
	if next != nil {
		<-next
	}
	return w.leave
}

func (w *waves) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.next)
	w.next = nil
}

func (w *waves) leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writing--
}
