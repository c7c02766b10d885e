package reports

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// VigilName is the name of the one Vigil.
const VigilName = "server"

// Vigil exists while any node is silent, and tells a silence that the server has
// witnessed from one that it slept through.
type Vigil struct {
	metav1.ObjectMeta
	// Since is when the server last woke from a pause, or zero.
	Since time.Time
	// Until is in the past only if the server has just woken, and has yet to listen.
	Until time.Time
}
