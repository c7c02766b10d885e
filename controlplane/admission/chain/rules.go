package chain

import (
	"context"
	"errors"
	"fmt"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiadmission "k8s.io/apiserver/pkg/admission"

	"coracle/controlplane/admission/policies"
	"coracle/controlplane/admission/webhooks"
	"coracle/controlplane/view"
)

type (
	mutatingHooks   = *registrationv1.MutatingWebhookConfiguration
	validatingHooks = *registrationv1.ValidatingWebhookConfiguration
	policy          = *registrationv1.ValidatingAdmissionPolicy
	binding         = *registrationv1.ValidatingAdmissionPolicyBinding
)

// rules are the webhooks and policies of one moment. A part with nothing configured is nil.
type rules struct {
	changes              int64
	mutating, validating *webhooks.Caller
	policies             *policies.Set
	err                  error
}

func (r *rules) empty() bool {
	return r.mutating == nil && r.validating == nil && r.policies == nil && r.err == nil
}

func (r *rules) validate(ctx context.Context, a apiadmission.Attributes, o apiadmission.ObjectInterfaces) error {
	if r.empty() || isExempt(ctx) {
		return nil
	}
	err := r.err
	if err == nil && r.policies != nil {
		err = r.policies.Validate(ctx, a, o)
	}
	if err == nil && r.validating != nil {
		err = r.validating.Call(ctx, a, o)
	}
	return err
}

// rules returns rules that are no older than the view.
func (c *Chain) rules() *rules {
	c.tracking.Do(func() {
		kinds := []string{view.KindOf[mutatingHooks](), view.KindOf[validatingHooks](), view.KindOf[policy](), view.KindOf[binding]()}
		c.config.View.Track(kinds, func(view.Key) { c.changes.Add(1) })
		c.built.Store(&rules{})
	})
	if built := c.built.Load(); built.changes == c.changes.Load() {
		return built
	}
	c.building.Lock()
	defer c.building.Unlock()
	if c.built.Load().changes != c.changes.Load() {
		c.built.Store(c.build())
	}
	return c.built.Load()
}

func (c *Chain) build() *rules {
	built := &rules{}
	var mutating []mutatingHooks
	var validating []validatingHooks
	var all []policy
	var bindings []binding
	c.config.View.Read(func(r *view.Reader) {
		built.changes = c.changes.Load()
		mutating, validating, all, bindings = view.All[mutatingHooks](r), view.All[validatingHooks](r), view.All[policy](r), view.All[binding](r)
	})
	client := namespaceClient{view: c.config.View}
	calls := webhooks.Config{Services: c.config.Services, Rights: c.config.Rights, Namespaces: client, Skipped: c.skipped}
	var mutatingErr, validatingErr error
	if len(mutating) > 0 {
		built.mutating, mutatingErr = webhooks.Mutating(calls, mutating)
	}
	if len(validating) > 0 {
		built.validating, validatingErr = webhooks.Validating(calls, validating)
	}
	if len(bindings) > 0 {
		built.policies = policies.New(policies.Config{Rights: c.config.Rights, Namespaces: client, Params: c.params}, all, bindings)
	}
	built.err = errors.Join(mutatingErr, validatingErr)
	return built
}

func (c *Chain) skipped(configuration runtime.Object, webhook string) {
	c.config.Warn(configuration, "WebhookSkipped", fmt.Sprintf("The call to webhook %q failed or timed out, and its failurePolicy is Ignore", webhook))
}
