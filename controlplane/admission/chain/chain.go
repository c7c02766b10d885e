// Package chain is the admission that k8s.io/apiserver's handlers and the registry's writer
// call: webhooks, policies, limits, Pod Security and quota, in Kubernetes' order. It builds
// each part when something first asks for it, and holds no lock while a webhook answers.
package chain

import (
	"context"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiadmission "k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"coracle/controlplane/admission"
	"coracle/controlplane/admission/podsecurity"
	"coracle/controlplane/admission/policies"
	"coracle/controlplane/admission/quota"
	"coracle/controlplane/admission/webhooks"
	"coracle/controlplane/view"
)

// Config is what a chain works with.
type Config struct {
	View *view.View
	// CatchUp returns once the view holds every acknowledged write.
	CatchUp  func(context.Context) error
	Services webhooks.Services
	Rights   authorizer.UnconditionalAuthorizer
	// CustomParams finds the parameter kinds that are not built in.
	CustomParams policies.Params
	// Warn records an event.
	Warn func(about runtime.Object, reason, message string)
}

// Chain implements the library's MutationInterface and ValidationInterface.
type Chain struct {
	config   Config
	security podsecurity.Checker
	quotas   *quota.Ledger

	tracking sync.Once
	changes  atomic.Int64 // of the objects that rules are built from
	building sync.Mutex
	built    atomic.Pointer[rules]
}

// New returns a chain.
func New(config Config) *Chain {
	return &Chain{config: config, security: podsecurity.New(config.View), quotas: quota.NewLedger(config.View, config.CatchUp)}
}

// Handles spares deletions and connections all work while no rule could concern them.
func (c *Chain) Handles(operation apiadmission.Operation) bool {
	return operation == apiadmission.Create || operation == apiadmission.Update || !c.rules().empty()
}

// Mutates reports whether any mutating webhook is configured.
func (c *Chain) Mutates() bool { return c.rules().mutating != nil }

// Admit calls the mutating webhooks, and again those that ask for it if a later one changed the object.
func (c *Chain) Admit(ctx context.Context, a apiadmission.Attributes, o apiadmission.ObjectInterfaces) error {
	rules := c.rules()
	if rules.err != nil || rules.mutating == nil || isExempt(ctx) {
		return rules.err
	}
	admission.Release(ctx)
	round := func() error {
		if err := c.complete(a); err != nil {
			return err
		}
		return rules.mutating.Call(ctx, a, o)
	}
	again := a.GetReinvocationContext()
	if err := round(); err != nil || !again.ShouldReinvoke() {
		return err
	}
	again.SetIsReinvoke()
	return round()
}

// complete shows webhooks a new pod or claim with what the registry will give it, such as its token.
func (c *Chain) complete(a apiadmission.Attributes) (err error) {
	if a.GetOperation() == apiadmission.Create && takesResources(a) {
		c.config.View.Read(func(r *view.Reader) {
			err = admission.Create(r, a.GetResource().GroupResource(), a.GetObject().(view.Object))
		})
	}
	return err
}

func takesResources(a apiadmission.Attributes) bool {
	switch a.GetObject().(type) {
	case *corev1.Pod, *corev1.PersistentVolumeClaim:
		return a.GetSubresource() == ""
	}
	return false
}

// Validate has the last word on a valid object. Quota comes last, so that only a write that will be stored takes any.
func (c *Chain) Validate(ctx context.Context, a apiadmission.Attributes, o apiadmission.ObjectInterfaces) error {
	if a.GetOperation() != apiadmission.Create && a.GetOperation() != apiadmission.Update {
		return c.rules().validate(ctx, a, o)
	}
	if err := c.checkByView(a); err != nil {
		return err
	}
	if err := c.checkSigning(ctx, a); err != nil {
		return err
	}
	if err := c.security.Validate(ctx, a); err != nil {
		return err
	}
	if err := c.rules().validate(ctx, a, o); err != nil {
		return err
	}
	return c.quotas.Reserve(ctx, a)
}

func (c *Chain) checkByView(a apiadmission.Attributes) (err error) {
	object, _ := a.GetObject().(view.Object)
	creating := a.GetOperation() == apiadmission.Create
	if _, isCustom := object.(runtime.Unstructured); isCustom && creating {
		c.config.View.Read(func(r *view.Reader) { err = admission.ToNamespace(r, a.GetResource().GroupResource(), object) })
		return err
	}
	// A range holds only for what is new: a pod's resources never change, and a claim's only grow.
	if _, isPod := object.(*corev1.Pod); takesResources(a) && (creating || !isPod && resizes(a)) {
		if c.config.View.Read(func(r *view.Reader) { err = admission.CheckLimits(r, object) }); err != nil {
			return apiadmission.NewForbidden(a, err)
		}
	}
	return nil
}

func resizes(a apiadmission.Attributes) bool {
	claim, old := a.GetObject().(*corev1.PersistentVolumeClaim), a.GetOldObject().(*corev1.PersistentVolumeClaim)
	return !claim.Spec.Resources.Requests.Storage().Equal(*old.Spec.Resources.Requests.Storage())
}
