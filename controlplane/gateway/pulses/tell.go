package pulses

import "coracle/controlplane/view"

// tell queues a change of the view, which unlock makes.
func (p *Pulses) tell(key view.Key, object view.Object) {
	p.untold, p.news = append(p.untold, view.Change{Key: key, Object: object}), true
}

// unlock returns once the view has what its caller told. That wait must be outside mu: it is
// long on a busy server, and many deaths at once would hold up the echoes to all the living.
func (p *Pulses) unlock() {
	news := p.news
	p.news = false
	p.mu.Unlock()
	if !news {
		return
	}
	p.telling.Lock()
	defer p.telling.Unlock()
	p.mu.Lock()
	changes := p.untold
	p.untold = nil
	p.mu.Unlock()
	if len(changes) > 0 {
		p.view.Apply(0, changes...)
	}
}
