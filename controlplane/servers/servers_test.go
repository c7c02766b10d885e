package servers

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	"coracle/controlplane/pki"
	"coracle/controlplane/store"
	"coracle/internal/jointoken"
	"coracle/internal/must"
	"coracle/proto"
)

func TestOnlyAServerGetsPastThePort(t *testing.T) {
	authority := must.Get(pki.Open(t.TempDir()))
	free := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().(*net.TCPAddr).AddrPort()
	free.Close()
	port := must.Get(NewPort(authority, address, ""))
	stored := must.Get(store.Open(t.Context(), slog.Default(), t.TempDir()))
	defer stored.Close()
	port.Attach(stored)
	port.Peering.Serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer must.Get(port.Serve(slog.Default(), http.NotFoundHandler()))()

	nobody, admin := jointoken.Trusting(authority.Certificate, proto.ServerName), jointoken.Trusting(authority.Certificate, proto.ServerName)
	certificate, key, _ := authority.IssueClient("coracle-server", "system:masters")
	admin.Certificates = []tls.Certificate{must.Get(tls.X509KeyPair(certificate, key))}
	for _, c := range []struct {
		who          *tls.Config
		path, secret string
		admitted     bool
	}{
		{port.tls, "/raft", "", true},
		{admin, "/raft", "", false},
		{nobody, "/raft", authority.ServerToken.Secret, false},
		{nobody, keysPath, authority.ServerToken.Secret, true},
		{nobody, keysPath, authority.JoinToken.Secret, false},
		{admin, keysPath, "", false},
	} {
		err := call(t.Context(), newClient(c.who), http.MethodPost, address.String(), c.path, c.secret, nil, func(io.Reader) error { return nil })
		if (err == nil) != c.admitted {
			t.Errorf("%s, admitted %v: got %v", c.path, c.admitted, err)
		}
	}
}

func TestARemovalNeverCostsTheMajority(t *testing.T) {
	// Each letter is a server: a capital one can be reached, and J is joining. The first is removed.
	for cluster, allowed := range map[string]bool{
		"S": false, "SJ": false, "JS": true, "SS": true, "SSS": true, "sSS": true, "SSs": false, "SSsJ": false, "SSSs": true, "sSSSs": true, "SSSss": false,
	} {
		var all []Server
		for i, letter := range strings.Split(cluster, "") {
			all = append(all, Server{Address: strings.Repeat("x", i), Role: map[bool]Role{true: Joining, false: Standby}[letter == "J"], Reachable: letter != "s"})
		}
		if _, err := removable(all, ""); (err == nil) != allowed {
			t.Errorf("%s: got %v", cluster, err)
		}
	}
}
