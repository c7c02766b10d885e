package controlplane

import (
	"context"
	"net/http"
	"time"

	"coracle/controlplane/enrolments"
	"coracle/controlplane/pki"
)

// renewFiles keeps the certificates in the data folder fresh until ctx ends. The others are renewed as they are shown.
func (s *server) renewFiles(ctx context.Context) error {
	for daily := time.Tick(24 * time.Hour); ; {
		select {
		case <-daily:
		case <-ctx.Done():
			return nil
		}
		if _, err := s.authority.Peer(); err != nil {
			s.log.Warn("the server's certificate was not renewed", "cause", err)
		}
		if err := s.writeKubeconfig(); err != nil {
			s.log.Warn("the kubeconfig was not renewed", "cause", err)
		}
	}
}

// withoutDismissedNodes makes the API take the certificate of a deleted or replaced node for none.
func withoutDismissedNodes(register *enrolments.Register, api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.TLS.VerifiedChains) > 0 {
			if claim, isNode := pki.ClaimOf(r.TLS.VerifiedChains[0][0]); isNode {
				ctx, done := register.Admit(r.Context(), claim)
				defer done()
				if ctx.Err() == nil {
					r = r.WithContext(ctx)
				} else {
					r = r.Clone(r.Context())
					r.TLS = nil
				}
			}
		}
		api.ServeHTTP(w, r)
	})
}
