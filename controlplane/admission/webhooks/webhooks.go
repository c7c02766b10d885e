// Package webhooks calls one set of webhook configurations, through k8s.io/apiserver's plugins.
package webhooks

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/generic"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"coracle/controlplane/waiting"
)

// Services says how to reach a webhook behind a Service.
type Services interface {
	webhook.ServiceResolver
	Wrap(webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver
}

// Config is what calls are made with.
type Config struct {
	Services Services
	Rights   authorizer.UnconditionalAuthorizer
	// Namespaces is asked only to get a namespace.
	Namespaces kubernetes.Interface
	// Skipped hears of each call that failed under failurePolicy Ignore.
	Skipped func(configuration runtime.Object, webhook string)
}

// A Caller calls the webhooks that match a write.
type Caller struct {
	plugin  *generic.Webhook
	skipped func(webhook string)
}

// Mutating returns a caller of mutating webhooks.
func Mutating(config Config, configurations []*registrationv1.MutatingWebhookConfiguration) (*Caller, error) {
	plugin, err := mutating.NewMutatingWebhook(nil)
	if err != nil {
		return nil, err
	}
	return newCaller(config, plugin.Webhook, "mutatingwebhookconfigurations", configurations, func(c *registrationv1.MutatingWebhookConfiguration, name string) bool {
		return slices.ContainsFunc(c.Webhooks, func(h registrationv1.MutatingWebhook) bool { return h.Name == name })
	})
}

// Validating returns a caller of validating webhooks.
func Validating(config Config, configurations []*registrationv1.ValidatingWebhookConfiguration) (*Caller, error) {
	plugin, err := validating.NewValidatingAdmissionWebhook(nil)
	if err != nil {
		return nil, err
	}
	return newCaller(config, plugin.Webhook, "validatingwebhookconfigurations", configurations, func(c *registrationv1.ValidatingWebhookConfiguration, name string) bool {
		return slices.ContainsFunc(c.Webhooks, func(h registrationv1.ValidatingWebhook) bool { return h.Name == name })
	})
}

// newCaller fills the plugin's informer by hand and never starts it, so a configuration
// takes effect with its write. With no namespace in its cache, the plugin asks for each.
func newCaller[T runtime.Object](config Config, plugin *generic.Webhook, resource string, configurations []T, lists func(T, string) bool) (*Caller, error) {
	caches := informers.NewSharedInformerFactory(config.Namespaces, 0)
	cache, err := caches.ForResource(registrationv1.SchemeGroupVersion.WithResource(resource))
	if err != nil {
		return nil, err
	}
	for _, configuration := range configurations {
		err = errors.Join(err, cache.Informer().GetStore().Add(configuration))
	}
	plugin.SetExternalKubeInformerFactory(caches)
	plugin.SetExternalKubeClientSet(config.Namespaces)
	plugin.SetUnconditionalAuthorizer(config.Rights)
	plugin.SetServiceResolver(config.Services)
	plugin.SetAuthenticationInfoResolverWrapper(config.Services.Wrap)
	plugin.SetAuthenticationInfoResolverWrapper(announceCalls)
	err = errors.Join(err, plugin.ValidateInitialization())
	plugin.SetReadyFunc(func() bool { return true })
	return &Caller{plugin, func(name string) {
		for _, configuration := range configurations {
			if lists(configuration, name) {
				config.Skipped(configuration, name)
			}
		}
	}}, err
}

// Call makes the calls, and applies the patches of mutating ones.
func (c *Caller) Call(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return c.plugin.Dispatch(ctx, overheard{a, c.skipped}, o)
}

// The plugins tell of a skipped webhook only by an audit annotation.
type overheard struct {
	admission.Attributes
	skipped func(webhook string)
}

func (o overheard) AddAnnotation(key, value string) error {
	if strings.HasPrefix(key, "failed-open.") {
		o.skipped(value)
	}
	return o.Attributes.AddAnnotation(key, value)
}

// announceCalls has each call say that its write now waits.
func announceCalls(resolver webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver {
	announce := func(config *rest.Config, err error) (*rest.Config, error) {
		if err == nil {
			config.Wrap(func(next http.RoundTripper) http.RoundTripper { return announcer{next} })
		}
		return config, err
	}
	return &webhook.AuthenticationInfoResolverDelegator{
		ClientConfigForFunc: func(host string) (*rest.Config, error) { return announce(resolver.ClientConfigFor(host)) },
		ClientConfigForServiceFunc: func(name, namespace string, port int) (*rest.Config, error) {
			return announce(resolver.ClientConfigForService(name, namespace, port))
		},
	}
}

type announcer struct{ next http.RoundTripper }

func (a announcer) RoundTrip(req *http.Request) (*http.Response, error) {
	waiting.Begin(req.Context())
	return a.next.RoundTrip(req)
}
