// Package identity tells who sent a request, by a client certificate or a service
// account's token, and issues those tokens. Nobody is anonymous.
package identity

import (
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/request/websocket"
	"k8s.io/apiserver/pkg/authentication/request/x509"
)

// Authenticator accepts the tokens, and any certificate that the TLS handshake verified.
func Authenticator(tokens *Tokens) authenticator.Request {
	known := group.NewAuthenticatedGroupAdder(union.New(
		authenticator.RequestFunc(byCertificate), bearertoken.New(tokens), websocket.NewProtocolAuthenticator(tokens)))
	return authenticator.RequestFunc(func(req *http.Request) (*authenticator.Response, bool, error) {
		// An error would be logged, and strangers must not be able to fill the log.
		response, ok, err := known.AuthenticateRequest(req)
		return response, ok && err == nil, nil
	})
}

func byCertificate(req *http.Request) (*authenticator.Response, bool, error) {
	if req.TLS == nil || len(req.TLS.VerifiedChains) == 0 {
		return nil, false, nil
	}
	// A connection can outlive the certificate that opened it.
	chain := req.TLS.VerifiedChains[0]
	if time.Now().After(chain[0].NotAfter) {
		return nil, false, nil
	}
	return x509.CommonNameUserConversion(chain)
}
