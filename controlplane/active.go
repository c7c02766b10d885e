package controlplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"coracle/controlplane/admin"
	"coracle/controlplane/admission"
	"coracle/controlplane/api"
	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/api/feed"
	"coracle/controlplane/archives"
	"coracle/controlplane/controllers"
	"coracle/controlplane/enrolments"
	"coracle/controlplane/events"
	"coracle/controlplane/fence/ledger"
	"coracle/controlplane/gateway"
	"coracle/controlplane/loop"
	"coracle/controlplane/nodeapi"
	"coracle/controlplane/store"
	"coracle/controlplane/streams"
	"coracle/controlplane/tokens"
	"coracle/controlplane/view"
	"coracle/internal/burst"
	"coracle/internal/liveness"
	"coracle/internal/retry"
)

// A tenure is one spell as the active server. Nothing but the store outlives it, so
// a takeover and a restart are the same thing to every part, and every timer starts afresh.
type tenure struct {
	*server
	store *store.Store // its writes fail once another tenure has begun
	view  *view.View
}

// beActive serves until ctx ends or the tenure does. It returns only errors that the next one would meet too.
func (s *server) beActive(ctx context.Context) error {
	t := &tenure{server: s, view: view.New()}
	var lasting context.Context
	err := retry.Until(ctx, s.log, "become the active server", func() (err error) {
		t.store, lasting, err = s.store.TakeOver(ctx)
		return err
	})
	if err != nil {
		return nil //nolint:nilerr // it gives up only when ctx ends
	}
	parts, running := errgroup.WithContext(lasting)
	parts.Go(func() error { return t.start(running, parts) })
	err = parts.Wait()
	if lasting.Err() == nil && t.store.Confirm(lasting) == nil {
		return err
	}
	s.log.Info("no longer the active server", "cause", context.Cause(lasting))
	return nil
}

// start adds the active server's parts, and serves the API.
func (t *tenure) start(ctx context.Context, parts *errgroup.Group) error {
	if err := t.keepRanges(ctx); err != nil {
		return err
	}
	changes, err := feed.New(ctx, t.store, t.view)
	if err != nil {
		return err
	}
	parts.Go(func() error { return changes.Run(ctx) })
	index := t.store.Note(archivesNote)
	images, err := archives.Open(ctx, t.archives(), index, t.view)
	if err != nil {
		return err
	}
	parts.Go(func() error {
		t.archives().Complete(ctx, t.log, index, t.peers.FetchArchive)
		return nil
	})
	enrolled, err := enrolments.Open(ctx, t.log, t.store, t.view)
	if err != nil {
		return err
	}
	book := &tokens.Book{Store: t.store, Authority: t.authority}
	management := &admin.Admin{Store: t.store, Authority: t.authority, Archives: t.archives(), Peers: t.peers, Tokens: book, Enrolments: enrolled}
	handlers, nodes := &streams.Handlers{}, &nodeapi.Nodes{}
	apiServer, err := api.New(api.Config{
		Store: t.store, View: t.view, Address: t.Address, ServiceRange: t.ServiceRange,
		TokenKey: t.authority.TokenKey, CACertificate: t.authority.CertificatePEM,
		PodStreams: handlers.PodSubresources(), Extension: management.Handler(handlers.Extensions()), Forward: handlers.Forward,
		Metrics: &t.metrics, More: []endpoint.Endpoint{nodes.Endpoint()},
	})
	if err != nil {
		return err
	}
	if err := apiServer.Bootstrap(ctx); err != nil {
		return err
	}
	restoration, err := t.store.Restoration(ctx)
	if err != nil {
		return err
	}
	fence := ledger.NewTerm(time.Now(), t.LostAfter, restoration)
	recorder := events.Start(ctx, apiServer)
	apiServer.RecordWith(recorder)
	handlers.Gateway = gateway.New(gateway.Config{
		View: t.view, Writer: apiServer, Settle: t.confirm, Events: recorder, Authority: t.authority, Archives: images, Servers: t.peers.Addresses,
		Tokens: book, Enrolments: enrolled, Shared: t.shared(),
		MintToken: apiServer.PodToken, PodRange: t.PodRange, ServiceRange: t.ServiceRange, Domain: domain, LostAfter: t.LostAfter, Fence: fence, Log: t.log,
		AnswerFor: nodes.Direct(apiServer.Identities()),
	})
	nodes.Gateway = handlers.Gateway
	defer t.metrics.BeActive(t.view)()
	// Only now, since it calls extension servers through the gateway.
	parts.Go(func() error {
		apiServer.Run(ctx)
		return nil
	})
	parts.Go(func() error {
		all := controllers.All(controllers.Config{CACertificate: t.authority.CertificatePEM, Fence: fence, IssueUser: t.authority.IssueUser})
		runner := loop.Loop{View: t.view, Writer: apiServer, Settle: t.settle, Grounds: admission.ReadGrounds, Events: recorder, Log: t.log}
		runner.Run(ctx, append(all, apiServer.Controllers()...))
		return nil
	})
	parts.Go(func() error { return handlers.Gateway.Run(ctx, t.agents.Answer(ctx)) })
	return t.serveAPI(ctx, withoutDismissedNodes(enrolled, apiServer))
}

// keepRanges refuses other ranges than those that the cluster's nodes and Services got their addresses from.
func (t *tenure) keepRanges(ctx context.Context) error {
	note := t.store.Note("ranges")
	kept, err := note.Read(ctx)
	switch {
	case err != nil || string(kept) == t.ranges():
		return err
	case kept == nil:
		return note.Write(ctx, []byte(t.ranges()))
	}
	return fmt.Errorf("this cluster was made with %s, which cannot change; start the server with those", kept)
}

// settle returns once the view holds every write made so far.
func (t *tenure) settle(ctx context.Context) error { return t.view.WaitFor(ctx, t.store.Revision()) }

// confirm also proves that no other server has taken over, so that the view is the cluster's latest.
func (t *tenure) confirm(ctx context.Context) error {
	if err := t.store.Confirm(ctx); err != nil {
		return err
	}
	return t.settle(ctx)
}

func (t *tenure) serveAPI(ctx context.Context, handler http.Handler) error {
	t.log.Info("serving the API", "address", t.Address)
	t.answering.Raise()
	web := &http.Server{
		Handler: liveness.Before(handler),
		TLSConfig: t.authority.ServingTLSAs(func() []string {
			return append(t.peers.Addresses(), t.ServiceRange.Addr().Next().String(),
				"127.0.0.1", "localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc."+domain)
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		ErrorLog:          slog.NewLogLogger(t.log.Handler(), slog.LevelWarn),
	}
	defer web.Close()
	if err := web.ServeTLS(burst.Listener{Listener: t.api.Answer(ctx)}, "", ""); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}
