package api

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"coracle/controlplane/admission/chain"
	"coracle/controlplane/admission/policies"
	"coracle/controlplane/api/podproxy"
	"coracle/controlplane/loop"
)

// RecordWith names what takes the API's own events. Call it before serving.
func (s *Server) RecordWith(events loop.Recorder) { s.events = events }

func (s *Server) newAdmission() *chain.Chain {
	return chain.New(chain.Config{
		View: s.config.View, Rights: s.rights, Services: podproxy.Dialer{View: s.config.View, Forward: s.config.Forward},
		CatchUp:      func(ctx context.Context) error { return s.registry.CatchUp(ctx) },
		CustomParams: func(kind schema.GroupVersionKind) *policies.ParamKind { return s.custom.Params(kind) },
		Warn: func(about runtime.Object, reason, message string) {
			if s.events != nil {
				s.events.Record(corev1.EventSource{Component: "admission"}, about, corev1.EventTypeWarning, reason, message)
			}
		},
	})
}

// probeStore fails if the store does not answer soon.
func (s *Server) probeStore(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, err := s.config.Store.Client().KV.Get(ctx, "/health")
	return err
}
