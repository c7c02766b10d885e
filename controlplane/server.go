// Package controlplane wires the server's parts together, store first up and last down.
// Every server holds a copy of the store. The one whose store leads is the active server,
// and runs all the rest; the others pass their callers on to it.
package controlplane

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"coracle/controlplane/monitoring"
	"coracle/controlplane/pki"
	"coracle/controlplane/servers"
	"coracle/controlplane/store"
	"coracle/controlplane/switchboard"
	"coracle/internal/jointoken"
	"coracle/internal/readiness"
	"coracle/internal/wakeup"
	"coracle/proto"
)

const archivesNote = "archives"

type server struct {
	Config
	log         *slog.Logger
	authority   *pki.Authority
	peers       *servers.Port
	store       *store.Store
	api, agents *switchboard.Board
	// answering is raised once callers of the API get an answer, from this server or through it.
	answering wakeup.Signal
	metrics   monitoring.Metrics
}

// Run serves until ctx ends or a part fails.
func Run(ctx context.Context, log *slog.Logger, config Config) (err error) {
	// This goes first: it refuses a folder of a newer format before anything writes there.
	folder, err := store.Claim(log, config.DataDir)
	if err != nil {
		return err
	}
	defer folder.Close()
	s := &server{Config: config, log: log, answering: wakeup.New()}
	if s.authority, err = s.openKeys(ctx, folder); err != nil {
		return err
	}
	if s.peers, err = servers.NewPort(s.authority, netip.AddrPortFrom(s.Address.Addr(), servers.PortNumber), s.shared()); err != nil {
		return err
	}
	s.peers.Peering.Patience = min(s.LostAfter/3, 5*time.Second)
	stopPeers, err := s.peers.Serve(log, http.FileServer(http.Dir(s.archives())))
	if err != nil {
		return err
	}
	defer stopPeers()
	if s.store, err = s.openStore(ctx, folder); err != nil {
		return err
	}
	defer s.store.Close()
	s.peers.Attach(s.store)
	if len(s.store.Members()) > 1 {
		readiness.Waiting("waiting for a majority of the servers")
	}
	return s.run(ctx)
}

func (s *server) openKeys(ctx context.Context, folder *store.Folder) (*pki.Authority, error) {
	if s.Join != "" && !folder.HasStore() {
		readiness.Waiting("joining the other servers")
		keys, err := servers.FetchKeys(ctx, s.log, s.sponsor(), s.TokenFile)
		if err != nil {
			return nil, err
		}
		return pki.Import(s.DataDir, keys)
	}
	authority, err := pki.Open(s.DataDir)
	if err != nil || s.Join == "" {
		return authority, err
	}
	if token, err := jointoken.Read(s.TokenFile); err == nil && token.AuthorityHash != authority.ServerToken.AuthorityHash {
		return nil, fmt.Errorf("cannot join %s: %s holds another cluster; give an empty --data-dir", s.Join, s.DataDir)
	}
	return authority, nil
}

func (s *server) sponsor() string { return net.JoinHostPort(s.Join, strconv.Itoa(servers.PortNumber)) }

func (s *server) openStore(ctx context.Context, folder *store.Folder) (_ *store.Store, err error) {
	switch {
	case folder.HasStore():
	case s.Join != "":
		err = s.peers.Join(ctx, s.log, s.sponsor(), folder)
	default:
		err = folder.Create(ctx, s.peers.Peering)
	}
	if err != nil {
		return nil, err
	}
	return folder.Start(ctx, s.peers.Peering)
}

func (s *server) run(ctx context.Context) (err error) {
	if s.api, err = switchboard.Listen(s.Address.Port()); err != nil {
		return err
	}
	defer s.api.Close()
	if s.agents, err = switchboard.Listen(proto.GatewayPort); err != nil {
		return err
	}
	defer s.agents.Close()
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return s.store.Run(ctx) })
	parts.Go(func() error { return s.peers.CheckVersions(ctx) })
	parts.Go(func() error { return s.renewFiles(ctx) })
	parts.Go(func() error { return s.followLeader(ctx) })
	parts.Go(func() error { return s.serveMonitoring(ctx) })
	parts.Go(func() error {
		if err := s.store.Enrol(ctx, s.peers.Peering.Address); err != nil {
			return err
		}
		if err := s.writeKubeconfig(); err != nil {
			return err
		}
		select {
		case <-s.answering:
			readiness.Ready()
		case <-ctx.Done():
		}
		return nil
	})
	return parts.Wait()
}

func (s *server) writeKubeconfig() error {
	path := filepath.Join(s.DataDir, "admin.kubeconfig")
	err := s.authority.WriteAdminKubeconfig(path, "https://"+s.Address.String())
	if _, missing := os.Stat(path); err != nil && missing == nil {
		// The disk may be full, and the cluster can still be read.
		s.log.Warn("the old kubeconfig was kept", "cause", err)
		return nil
	}
	return err
}

// followLeader takes the role that fits each leader in turn.
func (s *server) followLeader(ctx context.Context) (err error) {
	for err == nil && ctx.Err() == nil {
		leader, during, done := s.store.WatchLeader(ctx)
		switch {
		case leader.Self:
			err = s.beActive(during)
		case leader.Address.IsValid():
			s.standBy(during, leader.Address.Addr())
		default:
			<-during.Done()
		}
		done()
	}
	return err
}

func (s *server) standBy(ctx context.Context, active netip.Addr) {
	s.log.Info("standing by", "active", active)
	s.answering.Raise()
	var parts sync.WaitGroup
	parts.Go(func() { s.api.Pass(ctx, active) })
	parts.Go(func() { s.agents.Pass(ctx, active) })
	parts.Go(func() { s.archives().Mirror(ctx, s.log, s.store.Note(archivesNote), s.peers.FetchArchive) })
	parts.Wait()
}
