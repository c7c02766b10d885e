package plantest

import (
	"slices"

	"coracle/controlplane/admission"
	"coracle/controlplane/kinds"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Write makes a write as a user or the gateway would, and reports false for a lost race.
func (c *Cluster) Write(write plan.Write) bool {
	c.t.Helper()
	return c.write(write)
}

// Restart loses all that a server keeps in memory: its plans, its timers and its view, which is
// replaced. It then runs the given controllers, or with none, those that it ran.
func (c *Cluster) Restart(controllers ...plan.Controller) {
	if len(controllers) == 0 {
		for _, r := range c.runners {
			controllers = append(controllers, r.Controller)
		}
	}
	c.CatchUp()
	keys := view.NewDue()
	c.View.Track([]string{view.AnyKind}, keys.Add).Close()
	var kept []view.Object
	for _, key := range keys.Take() {
		if object := c.stored(key); object.GetResourceVersion() != "" {
			kept = append(kept, object)
		}
	}
	c.View, c.runners = view.New(kept...), nil
	for _, controller := range controllers {
		c.start(controller)
	}
}

// CatchUp tells a lagging view of every stored change.
func (c *Cluster) CatchUp() { c.catchUp(len(c.unseen)) }

func (c *Cluster) catchUp(changes int) {
	c.View.Apply(0, c.unseen[:changes]...)
	c.unseen = c.unseen[changes:]
}

// shuffleBatch puts first any one of the writes that the real loop would make together.
func (c *Cluster) shuffleBatch(writes []plan.Write) {
	together := slices.IndexFunc(writes, func(w plan.Write) bool {
		return w.Verb != writes[0].Verb || view.KeyOf(w.Object).Kind != view.KeyOf(writes[0].Object).Kind
	})
	if together < 0 {
		together = len(writes)
	}
	chosen := c.Random.IntN(together)
	writes[0], writes[chosen] = writes[chosen], writes[0]
}

func (c *Cluster) admit(kind *kinds.Kind, object, old view.Object) {
	c.t.Helper()
	var err error
	resource := kind.GroupVersion.WithResource(kind.Resource).GroupResource()
	c.View.Read(func(r *view.Reader) {
		if old == nil {
			err = admission.Create(r, resource, object)
		} else {
			err = admission.Update(r, resource, object, old)
		}
	})
	if err != nil {
		c.t.Fatalf("admission would refuse %s: %v", view.KeyOf(object), err)
	}
}
