package link

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"google.golang.org/grpc"

	"coracle/internal/enrol"
	"coracle/internal/jointoken"
	"coracle/internal/retry"
)

var errRenewed = errors.New("the node's certificate was renewed")

// identity returns the node's identity, joining the cluster if it has none yet.
func (l *Link) identity(ctx context.Context) (identity *enrol.Identity, err error) {
	if identity, err = enrol.Load(l.config.DataDir, l.config.Node); errors.Is(err, fs.ErrNotExist) {
		return l.join(ctx)
	}
	return identity, err
}

func (l *Link) join(ctx context.Context) (identity *enrol.Identity, err error) {
	servers, attempts := l.servers.all(), 0
	err = l.retry(ctx, "join", func() error {
		token, err := jointoken.Read(l.config.TokenFile)
		if err == nil {
			identity, err = enrol.Join(ctx, servers[attempts%len(servers)], token, l.config.Node, l.config.DataDir)
			attempts++
		}
		return err
	})
	return identity, err
}

// rejoin is for a node that the server has dismissed. As a kubelet registers again only
// when it starts, it uses the token file only if this agent has never been connected.
func (l *Link) rejoin(ctx context.Context, dismissal error) (*enrol.Identity, error) {
	if _, err := jointoken.Read(l.config.TokenFile); err != nil || l.synced {
		return nil, dismissal
	}
	l.log.Info("joining anew", "cause", dismissal)
	identity, err := l.join(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w; %w", dismissal, err)
	}
	return identity, nil
}

// greet fails after a renewal, so that the connections are opened again with the new certificate.
func (l *Link) greet(ctx context.Context, identity *enrol.Identity, conn grpc.ClientConnInterface) error {
	ctx, cancel := l.patience.limit(ctx)
	defer cancel()
	switch renewed, err := identity.Greet(ctx, conn); {
	case errors.Is(err, enrol.ErrDismissed):
		return retry.Refusal(err)
	case renewed:
		return errRenewed
	default:
		return err
	}
}

// greetDaily renews the certificate of a connection that lasts for years.
func (l *Link) greetDaily(ctx context.Context, identity *enrol.Identity, conn grpc.ClientConnInterface) (err error) {
	for err == nil {
		pause(ctx, 24*time.Hour)
		err = l.greet(ctx, identity, conn)
	}
	return err
}
