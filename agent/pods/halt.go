package pods

import "context"

// Halt stops every container within its pod's grace period, and starts none from then on.
// It ends no pod: the next manager starts them again, as after a reboot.
func (m *Manager) Halt(ctx context.Context) {
	m.halting.Store(true)
	m.eachWorker(func(w *worker) { w.wake.Raise() })
	for {
		halted := true
		if m.eachWorker(func(w *worker) { halted = halted && w.halted.Load() }); halted {
			return
		}
		select {
		case <-m.halts:
		case <-ctx.Done():
			return
		}
	}
}

func (m *Manager) eachWorker(do func(*worker)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, w := range m.workers {
		do(w)
	}
}
