package table

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

// longestHold keeps a node that does not answer from holding up a deletion.
const longestHold = 2 * time.Second

// holdBackDeletions leaves in current the old row of each deleted pod that may
// still get new connections, so that its node does not stop it yet.
func (f *Feed) holdBackDeletions(r *view.Reader, current rows) {
	held, now := map[types.UID]time.Time{}, time.Now()
	for key, row := range current {
		pod, isPod := row.(*corev1.Pod)
		if !isPod || pod.DeletionTimestamp == nil {
			continue
		}
		sent, known := f.rows[podsSubject][key].(*corev1.Pod)
		if !known || sent.DeletionTimestamp != nil || view.Get[*reports.Routed](r, "", string(pod.UID)) == nil {
			continue
		}
		until, already := f.held[pod.UID]
		if !already {
			until = now.Add(longestHold)
			time.AfterFunc(longestHold, func() { f.due.Add(podsSubject) })
		}
		if now.Before(until) {
			held[pod.UID], current[key] = until, sent
		}
	}
	f.held = held
}
