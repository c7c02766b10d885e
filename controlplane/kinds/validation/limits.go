package validation

import (
	"fmt"
	"math"
)

// Coracle's own limits, which keep one manifest from swamping a small cluster.
const (
	MaxReplicas    = 10_000
	MaxCompletions = 100_000
	MaxOrdinal     = 1_000_000_000
	MaxSeconds     = math.MaxInt32
	// MaxContainers holds for each of a pod's three lists.
	MaxContainers = 100
	MaxVolumes    = 1000
	// MaxResource leaves room to count in thousandths in 64 bits.
	MaxResource = 1e15
	// MaxErrors is how many faults one answer lists.
	MaxErrors = 100
)

// limited checks a count or a duration that Kubernetes leaves unbounded.
func limited[N integer](p place, value *N, limit N) {
	atLeast(p, value, 0)
	withinLimit(p, value, limit)
}

func withinLimit[N integer](p place, value *N, limit N) {
	if value != nil && *value > limit {
		p.invalid(*value, fmt.Sprintf("must be no more than %d, which is Coracle's limit", limit))
	}
}
