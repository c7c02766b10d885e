package pki

import (
	"crypto/tls"
	"errors"
	"testing"
	"time"

	"coracle/internal/jointoken"
	"coracle/internal/must"
	"coracle/proto"
)

const day = 24 * time.Hour

func handshake(server, client *tls.Config) error {
	listener := must.Get(tls.Listen("tcp", "127.0.0.1:0", server))
	defer listener.Close()
	served := make(chan error)
	go func() {
		conn := must.Get(listener.Accept())
		defer conn.Close()
		served <- conn.(*tls.Conn).Handshake()
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err == nil {
		defer conn.Close()
	}
	return errors.Join(err, <-served)
}

func clientOf(issuer, trusted *Authority) *tls.Config {
	certificate, key, err := issuer.IssueClient("someone")
	settings := jointoken.Trusting(trusted.Certificate, proto.ServerName)
	pair := must.Get(tls.X509KeyPair(must.Get(certificate, err), key))
	settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	return settings
}

// The same running server and the same node meet, whatever the clocks do.
func TestNoJumpOfAClockPartsTheCluster(t *testing.T) {
	a := must.Get(Open(t.TempDir()))
	gateway, peer, node := a.GatewayTLS(), must.Get(a.Peer()).TLS, clientOf(a, a)
	for _, jump := range []time.Duration{0, -day, 400 * day, -400 * day, 6 * 365 * day, 30 * 365 * day, 0} {
		a.Now = func() time.Time { return time.Now().Add(jump) }
		peer.Time = a.Now
		for _, lag := range []time.Duration{0, 400 * day, -400 * day} {
			node.Time = func() time.Time { return a.Now().Add(lag) }
			if err := handshake(gateway, node); err != nil {
				t.Errorf("the server is off by %s, and the node by %s more: %v", jump, lag, err)
			}
		}
		if err := handshake(peer, peer); err != nil {
			t.Errorf("two servers are off by %s: %v", jump, err)
		}
	}
}

func TestTheGatewayRefusesAnotherClustersCertificate(t *testing.T) {
	ours, theirs := must.Get(Open(t.TempDir())), must.Get(Open(t.TempDir()))
	if handshake(ours.GatewayTLS(), clientOf(theirs, ours)) == nil {
		t.Error("it was accepted")
	}
}
