// Package wakeup tells a goroutine that there is something to look at.
package wakeup

// Signal wakes its one receiver. Raisings that it has not yet seen merge.
type Signal chan struct{}

// New returns a signal that is not raised.
func New() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
