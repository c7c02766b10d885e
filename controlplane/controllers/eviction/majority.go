package eviction

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

// heardMajority exists, in memory, while at least half the nodes are heard from.
// Timers start no earlier than it did. Otherwise, when a long outage ends, the
// last node to come back would lose its pods for being a moment late.
type heardMajority struct{ metav1.ObjectMeta }

const majorityName = "nodes"

func planMajority(pass plan.Pass) (p plan.Plan) {
	switch noted, silent := view.Get[*heardMajority](pass.View, "", majorityName), mostlySilent(pass.View); {
	case noted != nil && silent:
		p.Do(plan.Forget, noted)
	case noted == nil && !silent:
		p.Do(plan.Remember, &heardMajority{metav1.ObjectMeta{Name: majorityName, CreationTimestamp: metav1.NewTime(pass.Now)}})
	}
	return p
}

// MajoritySince reports whether at least half the nodes are heard from, and since
// when. A server that was paused heard none meanwhile.
func MajoritySince(pass plan.Pass) (since time.Time, heard bool) {
	noted := view.Get[*heardMajority](pass.View, "", majorityName)
	if noted == nil || mostlySilent(pass.View) {
		return time.Time{}, false
	}
	if vigil := view.Get[*reports.Vigil](pass.View, "", reports.VigilName); vigil != nil {
		return latest(noted.CreationTimestamp.Time, vigil.Since), !pass.Now.After(vigil.Until)
	}
	return noted.CreationTimestamp.Time, true
}

func mostlySilent(r *view.Reader) bool {
	silent := 0
	for _, silence := range view.All[*reports.Silence](r) {
		if view.Get[*corev1.Node](r, "", silence.Name) != nil {
			silent++
		}
	}
	return silent > 0 && 2*silent > len(view.All[*corev1.Node](r))
}
