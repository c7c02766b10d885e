package pulses

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

// A vigil is renewed every second, and lapses after two.
const stepsPerVigil = 8

var vigilKey = view.KeyFor[*reports.Vigil]("", reports.VigilName)

// keepVigil renews the reports.Vigil for as long as any node is silent. It goes
// by the wall clock, since the monotonic one stands still in a suspended machine.
func (p *Pulses) keepVigil(since time.Time) {
	period := stepsPerVigil * p.step
	until := p.clock.Now().Round(0).Add(2 * period)
	p.tell(vigilKey, &reports.Vigil{ObjectMeta: metav1.ObjectMeta{Name: reports.VigilName}, Since: since, Until: until})
	var timer clock.Timer
	timer = p.clock.AfterFunc(period, func() {
		p.mu.Lock()
		defer p.unlock()
		if p.vigil != timer {
			return
		}
		if now := p.clock.Now().Round(0); now.After(until) {
			since = now
		}
		p.keepVigil(since)
	})
	p.vigil = timer
}

func (p *Pulses) endVigil() {
	if p.vigil != nil {
		p.vigil.Stop()
		p.vigil = nil
		p.tell(vigilKey, nil)
	}
}
