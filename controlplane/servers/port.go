// Package servers is how a cluster's servers deal with each other: the port on which
// they replicate, joining, and listing and removing them.
package servers

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"coracle/controlplane/pki"
	"coracle/controlplane/store"
	"coracle/controlplane/tokens"
	"coracle/internal/version"
	"coracle/proto"
)

// PortNumber is where a server listens for the others.
const PortNumber = 6445

const (
	ownPaths     = "/coracle/"
	keysPath     = "/coracle/keys"
	joinPath     = "/coracle/join"
	pingPath     = "/coracle/ping"
	archivesPath = "/coracle/archives/"
)

var errStarting = errors.New("that server is still starting")

// Port serves the other servers, and calls them.
type Port struct {
	// Peering is for starting the store.
	Peering store.Peering

	authority *pki.Authority
	settings  string
	tls       *tls.Config
	client    *http.Client
	etcd      atomic.Pointer[http.Handler]
	store     atomic.Pointer[store.Store]
	removing  sync.Mutex // so that each removal counts the servers that the last one left
}

// NewPort returns the port of the server at an address. Settings describes what all
// servers must be started with.
func NewPort(authority *pki.Authority, address netip.AddrPort, settings string) (*Port, error) {
	peer, err := authority.Peer()
	if err != nil {
		return nil, err
	}
	p := &Port{authority: authority, settings: settings, tls: peer.TLS, client: newClient(peer.TLS)}
	p.Peering = store.Peering{
		Address: address, IdentityFile: peer.IdentityFile, AuthorityFile: peer.AuthorityFile, ServerName: proto.ServerName,
		Serve: func(etcd http.Handler) { p.etcd.Store(&etcd) },
	}
	return p, nil
}

// Attach gives the port the started store, which all but Serve and Join need.
func (p *Port) Attach(s *store.Store) { p.store.Store(s) }

// Serve listens and answers until stop is called. Archives serves image archives by file name.
func (p *Port) Serve(log *slog.Logger, archives http.Handler) (stop func(), err error) {
	// A stream to a server that has lost power must fail, or etcd cannot open the next one.
	listener, err := transport.NewListenerWithOpts(fmt.Sprintf(":%d", p.Peering.Address.Port()), "http", transport.WithTimeout(0, 5*time.Second))
	if err != nil {
		return nil, fmt.Errorf("%w; stop the program that has the port", err)
	}
	peers := http.NewServeMux()
	peers.HandleFunc("GET "+pingPath, func(http.ResponseWriter, *http.Request) {})
	peers.HandleFunc("POST "+joinPath, p.admit)
	peers.Handle("GET "+archivesPath, http.StripPrefix(archivesPath, archives))
	peers.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if etcd := p.etcd.Load(); etcd != nil {
			(*etcd).ServeHTTP(w, r)
		} else {
			http.Error(w, "this server is starting", http.StatusServiceUnavailable)
		}
	})
	web := &http.Server{
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(version.ProtocolHeader, version.Own().String())
			switch mismatch := agree("the calling server", r.Header); {
			case mismatch != nil && strings.HasPrefix(r.URL.Path, ownPaths): // etcd's requests name no version
				http.Error(w, mismatch.Error(), http.StatusForbidden)
			case r.URL.Path == keysPath:
				p.giveKeys(w, r)
			case pki.IsPeer(r.TLS):
				peers.ServeHTTP(w, r)
			default:
				http.Error(w, "this port is only for the cluster's servers", http.StatusForbidden)
			}
		}),
	}
	go func() { _ = web.Serve(tls.NewListener(listener, p.tls)) }() // it ends only when closed
	return func() { web.Close() }, nil
}

func (p *Port) giveKeys(w http.ResponseWriter, r *http.Request) {
	err := errStarting
	if s := p.store.Load(); s != nil {
		book := tokens.Book{Store: s, Authority: p.authority}
		err = book.Check(r.Context(), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), tokens.Server)
	}
	if err != nil {
		answer(w, nil, err)
		return
	}
	keys, err := p.authority.Export()
	answer(w, keys, err)
}

type joinRequest struct {
	Address  netip.AddrPort
	Settings string
}

func (p *Port) admit(w http.ResponseWriter, r *http.Request) {
	var asked joinRequest
	err := json.NewDecoder(io.LimitReader(r.Body, 1<<16)).Decode(&asked)
	var members []store.Member
	switch s := p.store.Load(); {
	case err != nil:
	case s == nil || !slices.ContainsFunc(s.Members(), func(m store.Member) bool { return m.Address == p.Peering.Address }):
		err = errStarting
	case asked.Settings != p.settings:
		err = fmt.Errorf("%w: the cluster's servers run with %s; give this one the same", store.ErrNotAdmitted, p.settings)
	case asked.Address.Addr().IsLoopback() != p.Peering.Address.Addr().IsLoopback():
		err = fmt.Errorf("%w: the servers at %s and %s cannot reach each other; give each its machine's address with --address",
			store.ErrNotAdmitted, asked.Address.Addr(), p.Peering.Address.Addr())
	default:
		members, err = s.Admit(r.Context(), asked.Address)
	}
	answer(w, members, err)
}

func answer(w http.ResponseWriter, value any, err error) {
	switch _, badToken := errors.AsType[tokens.Refusal](err); {
	case badToken || errors.Is(err, store.ErrNotAdmitted):
		http.Error(w, err.Error(), http.StatusForbidden)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		_ = json.NewEncoder(w).Encode(value) // the caller sees a broken answer, and asks again
	}
}

// FetchArchive copies an image archive from the first other server that has it.
func (p *Port) FetchArchive(ctx context.Context, name string, take func(io.Reader) error) error {
	err := errors.New("there is no other server")
	for _, member := range p.store.Load().Members() {
		if member.Address == p.Peering.Address {
			continue
		}
		if err = call(ctx, p.client, http.MethodGet, member.Address.String(), archivesPath+name, "", nil, take); err == nil {
			break
		}
	}
	return err
}
