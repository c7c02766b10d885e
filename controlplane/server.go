// Package controlplane wires the server's parts together, store first up and last down.
package controlplane

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"coracle/controlplane/api"
	"coracle/controlplane/api/feed"
	"coracle/controlplane/archives"
	"coracle/controlplane/controllers"
	"coracle/controlplane/events"
	"coracle/controlplane/gateway"
	"coracle/controlplane/loop"
	"coracle/controlplane/pki"
	"coracle/controlplane/store"
	"coracle/controlplane/streams"
	"coracle/controlplane/view"
	"coracle/proto"
)

type server struct {
	Config
	log       *slog.Logger
	store     *store.Store
	authority *pki.Authority
	view      *view.View
}

// Run serves until ctx ends or a part fails.
func Run(ctx context.Context, log *slog.Logger, config Config) error {
	if err := config.check(); err != nil {
		return err
	}
	// The store goes first: it refuses a folder of a newer format before anything writes there.
	etcd, err := store.Open(ctx, log, config.DataDir)
	if err != nil {
		return err
	}
	defer etcd.Close()
	authority, err := pki.Open(config.DataDir)
	if err != nil {
		return err
	}
	s := &server{config, log, etcd, authority, view.New()}
	changes, err := feed.New(ctx, etcd, s.view)
	if err != nil {
		return err
	}
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return etcd.Run(ctx) })
	parts.Go(func() error { return changes.Run(ctx) })
	parts.Go(func() error { return s.start(ctx, parts) })
	return parts.Wait()
}

// start adds to parts those that need a live view.
func (s *server) start(ctx context.Context, parts *errgroup.Group) error {
	images, err := archives.Open(filepath.Join(s.DataDir, "archives"), s.view)
	if err != nil {
		return err
	}
	handlers := &streams.Handlers{}
	apiServer, err := api.New(api.Config{
		Store: s.store, View: s.view, Address: s.Address, ServiceRange: s.ServiceRange,
		TokenKey: s.authority.TokenKey, CACertificate: s.authority.CertificatePEM,
		PodStreams: handlers.PodSubresources(), Extension: handlers.Extensions(), Forward: handlers.Forward,
	})
	if err != nil {
		return err
	}
	if err := errors.Join(apiServer.Bootstrap(ctx), s.settle(ctx)); err != nil {
		return err
	}
	recorder := events.Start(ctx, apiServer)
	handlers.Gateway = gateway.New(gateway.Config{
		View: s.view, Writer: apiServer, Settle: s.settle, Events: recorder, Authority: s.authority, Archives: images,
		MintToken: apiServer.PodToken, PodRange: s.PodRange, ServiceRange: s.ServiceRange, Domain: domain, LostAfter: s.LostAfter, Log: s.log,
	})
	parts.Go(func() error {
		all := controllers.All(controllers.Config{CACertificate: s.authority.CertificatePEM})
		loop.Loop{View: s.view, Writer: apiServer, Settle: s.settle, Events: recorder, Log: s.log}.Run(ctx, append(all, apiServer.Controllers()...))
		return nil
	})
	parts.Go(func() error { return s.serveAgents(ctx, handlers.Gateway) })
	return s.serveAPI(ctx, apiServer)
}

func (s *server) settle(ctx context.Context) error { return s.view.WaitFor(ctx, s.store.Revision()) }

func (s *server) serveAgents(ctx context.Context, agents *gateway.Gateway) error {
	listener, serving, err := s.listen(proto.GatewayPort, proto.ServerName)
	if err != nil {
		return err
	}
	return agents.Run(ctx, listener, serving)
}

func (s *server) serveAPI(ctx context.Context, handler http.Handler) error {
	listener, serving, err := s.listen(s.Address.Port(), s.Address.Addr().String(), s.ServiceRange.Addr().Next().String(),
		"127.0.0.1", "localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc."+domain)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := s.authority.WriteAdminKubeconfig(filepath.Join(s.DataDir, "admin.kubeconfig"), "https://"+s.Address.String()); err != nil {
		return err
	}
	s.log.Info("serving the API", "address", s.Address)
	web := &http.Server{
		Handler:           handler,
		TLSConfig:         serving,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { web.Close() })()
	if err := web.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *server) listen(port uint16, hosts ...string) (net.Listener, *tls.Config, error) {
	serving, err := s.authority.ServingTLS(hosts...)
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.Listen("tcp", fmt.Sprintf(":%d", port))
	if err != nil {
		return nil, nil, fmt.Errorf("%w; stop the program that has the port", err)
	}
	return listener, serving, nil
}
