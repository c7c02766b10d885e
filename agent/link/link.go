// Package link is the agent's side of the gateway: it joins the cluster, keeps
// a connection, holds the node's table and sends the node's reports. Losing the
// server changes nothing on the node; the table just stands still.
package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"coracle/internal/doze"
	"coracle/internal/enrol"
	"coracle/internal/retry"
	"coracle/internal/wakeup"
	"coracle/proto"
)

var errDisconnected = errors.New("the agent is not connected to the server")

// Config says who the node is and where its server is.
type Config struct {
	Node string
	// Server is the host and port of any one server.
	Server             string
	TokenFile, DataDir string
	// Fence runs beside the heartbeats, where bulk traffic cannot delay a lease.
	Fence func(context.Context, grpc.ClientConnInterface) error
	// Unhurried, if set, says that the node has no lease that waiting for a server would cost it.
	Unhurried func() bool
	// Handover may be nil.
	Handover *Handover
}

// Link implements assignment.Cluster. It may be told things before it runs.
type Link struct {
	*outbox
	*Table
	// ClockJumped is raised when the server may no longer accept the tokens that it has issued.
	ClockJumped wakeup.Signal

	config   Config
	log      *slog.Logger
	servers  *servers
	patience patience
	clock    serverClock
	beat     atomic.Int64 // the interval that the server last asked for
	address  netip.Addr
	// synced says that a server has sent this agent a table, and fresh that the present connection has.
	synced, fresh bool
	conn          atomic.Pointer[grpc.ClientConn] // nil while disconnected
}

// SessionHandler serves a session, result included.
type SessionHandler func(context.Context, *proto.SessionRequest, proto.Gateway_SessionClient) error

// New returns a link that has not dialled yet.
func New(config Config, log *slog.Logger) *Link {
	return &Link{outbox: newOutbox(), Table: newTable(), ClockJumped: wakeup.New(), config: config, log: log, servers: loadServers(config)}
}

// Run keeps the node connected until ctx ends, or the server refuses it for good.
// ReportNode must have been called.
func (l *Link) Run(ctx context.Context, sessions SessionHandler) error {
	identity, err := l.identity(ctx)
	for err == nil {
		err = l.retry(ctx, "stay connected", func() error {
			err := l.connect(ctx, identity, sessions)
			if retry.Refused(err) { // the table is of no use to a node that is dismissed or has moved
				return errors.Join(err, l.dropHandover())
			}
			l.afterConnection()
			return err
		})
		if errors.Is(err, enrol.ErrDismissed) {
			identity, err = l.rejoin(ctx, err)
		}
	}
	return err
}

func (l *Link) retry(ctx context.Context, goal string, try func() error) error {
	if err := retry.Until(ctx, l.log, goal, try); err != nil {
		return fmt.Errorf("node %q %w", l.config.Node, err)
	}
	return nil
}

// chooseServer returns the server to connect to.
func (l *Link) chooseServer(ctx context.Context, identity *tls.Config) (string, error) {
	if all := l.servers.all(); len(all) == 1 {
		return all[0], nil
	}
	// The limit is only so that the log tells of the wait.
	ctx, cancel := context.WithTimeout(ctx, 2*l.patience.length())
	defer cancel()
	active, err := l.findActive(ctx, identity)
	return active.server, err
}

// connect runs one pair of connections until either fails.
func (l *Link) connect(ctx context.Context, identity *enrol.Identity, sessions SessionHandler) error {
	settings := identity.TLS()
	server, err := l.chooseServer(ctx, settings)
	if err != nil {
		return err
	}
	bulk, err := enrol.Dial(server, settings)
	if err != nil {
		return err
	}
	defer bulk.Close()
	beats, err := enrol.Dial(server, settings)
	if err != nil {
		return err
	}
	defer beats.Close()
	beats.Connect() // its handshake overlaps the greeting
	if err := l.greet(ctx, identity, bulk); err != nil {
		return err
	}
	if err := l.checkAddress(ctx); err != nil {
		return err
	}
	outer := ctx
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.greetDaily(ctx, identity, bulk) })
	group.Go(func() error { return l.heartbeat(ctx, server, settings, proto.NewGatewayClient(beats)) })
	group.Go(func() error { return l.config.Fence(ctx, beats) })
	group.Go(func() error {
		client := proto.NewGatewayClient(bulk)
		stream, err := client.Sync(ctx)
		if err != nil {
			return err
		}
		l.conn.Store(bulk)
		defer l.conn.Store(nil)
		group.Go(func() error { return l.sendReports(ctx, stream) })
		return l.receiveUpdates(server, stream, func(request *proto.SessionRequest) {
			group.Go(func() error {
				l.serveSession(ctx, client, request, sessions)
				return nil
			})
		})
	})
	err = group.Wait()
	if l.fresh && !retry.Refused(err) {
		l.awaitTurn(outer, server, err)
	}
	return err
}

func (l *Link) receiveUpdates(server string, stream proto.Gateway_SyncClient, serve func(*proto.SessionRequest)) error {
	for {
		update, err := stream.Recv()
		if err != nil {
			return err
		}
		doze.Wake()
		if update.GetSequence() == 1 {
			if err := l.dropHandover(); err != nil {
				return err
			}
			l.patience.reset()
			l.log.Info("connected", "server", server)
		}
		if !update.GetUnawaited() {
			l.applied.Store(0) // it may hold the same number from an earlier connection
		}
		if err := l.apply(update); err != nil {
			return err
		}
		l.synced, l.fresh = true, true
		for _, request := range update.GetSessions() {
			serve(request)
		}
	}
}
