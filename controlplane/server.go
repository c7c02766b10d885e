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
	"net/netip"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"coracle/controlplane/api"
	"coracle/controlplane/api/feed"
	"coracle/controlplane/pki"
	"coracle/controlplane/store"
	"coracle/controlplane/view"
)

// Config holds the server's settings.
type Config struct {
	DataDir string
	// Address is where nodes and pods reach this server.
	Address                netip.AddrPort
	ServiceRange, PodRange netip.Prefix
}

// Run serves until ctx ends or a part fails.
func Run(ctx context.Context, log *slog.Logger, config Config) error {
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
	cluster := view.New()
	changes, err := feed.New(ctx, etcd, cluster)
	if err != nil {
		return err
	}
	server, err := api.New(api.Config{
		Store: etcd, View: cluster, Address: config.Address, ServiceRange: config.ServiceRange,
		TokenKey: authority.TokenKey, CACertificate: authority.CertificatePEM,
	})
	if err != nil {
		return err
	}
	serving, err := authority.ServingTLS(config.Address.Addr().String(), config.ServiceRange.Addr().Next().String(), "127.0.0.1", "localhost",
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local")
	if err != nil {
		return err
	}

	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return etcd.Run(ctx) })
	parts.Go(func() error { return changes.Run(ctx) })
	parts.Go(func() error {
		if err := server.Bootstrap(ctx); err != nil {
			return err
		}
		listener, err := net.Listen("tcp", fmt.Sprintf(":%d", config.Address.Port()))
		if err != nil {
			return fmt.Errorf("%w; free the port, or pick another with --port", err)
		}
		defer listener.Close()
		if err := authority.WriteAdminKubeconfig(filepath.Join(config.DataDir, "admin.kubeconfig"), "https://"+config.Address.String()); err != nil {
			return err
		}
		log.Info("serving the API", "address", config.Address)
		return serveHTTPS(ctx, log, listener, serving, server)
	})
	return parts.Wait()
}

func serveHTTPS(ctx context.Context, log *slog.Logger, listener net.Listener, serving *tls.Config, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		TLSConfig:         serving.Clone(),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
