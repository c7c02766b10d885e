// Package enrol is a machine's side of joining a cluster: it trades a token for
// the node's identity, keeps that on disk, and has it renewed. A join that fails writes nothing.
package enrol

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"coracle/internal/datadir"
	"coracle/internal/jointoken"
	"coracle/internal/retry"
	"coracle/proto"
)

// patience is how long a person waits for a server that does not answer.
const patience = 5 * time.Second

// Request is what a person gives `coracle join`.
type Request struct {
	// Server is an address or a host name, with no port.
	Server string
	Name   string
	// Token may be empty for a node that has joined before.
	Token string
	// DataDir is the agent's.
	DataDir string
}

// Node leaves in the data folder an identity that the server accepts. It keeps one that is there, if it can.
func Node(ctx context.Context, request Request) error {
	if err := datadir.Check(request.DataDir); err != nil {
		return err
	}
	server := GatewayAt(request.Server)
	identity, err := Load(request.DataDir, request.Name)
	if errors.Is(err, fs.ErrNotExist) {
		err = errNeverJoined
	} else if err == nil {
		if token, bad := jointoken.Parse(request.Token); bad == nil && token.AuthorityHash != jointoken.Hash(identity.authority) {
			return errors.New("this machine is a node of another cluster than the token's; check the token, or run `coracle reset` first")
		}
		err = insist(ctx, server, func(ctx context.Context) error { return identity.greetAt(ctx, server) })
	}
	if request.Token == "" || !errors.Is(err, errNeverJoined) && !errors.Is(err, ErrDismissed) {
		return err
	}
	token, err := jointoken.Parse(request.Token)
	if err != nil {
		return err
	}
	return insist(ctx, server, func(ctx context.Context) error {
		_, err := Join(ctx, server, token, request.Name, request.DataDir)
		return err
	})
}

var errNeverJoined = errors.New("this machine has not joined a cluster; give a token from `coracle token create`")

// CheckServerToken fails unless the server at a host would admit another server with the token.
// It returns the flags that such a server must be started with, which the first release does not tell.
func CheckServerToken(ctx context.Context, host, text string) (shared string, err error) {
	return checkToken(ctx, host, text, false)
}

// CheckNodeToken is CheckServerToken for a machine that is to be only a node.
func CheckNodeToken(ctx context.Context, host, text string) (shared string, err error) {
	return checkToken(ctx, host, text, true)
}

func checkToken(ctx context.Context, host, text string, nodeOnly bool) (shared string, err error) {
	token, err := jointoken.Parse(text)
	if err != nil {
		return "", err
	}
	server := GatewayAt(host)
	err = insist(ctx, server, func(ctx context.Context) error {
		conn, _, err := dialTrusting(ctx, server, token)
		if err != nil {
			return err
		}
		defer conn.Close()
		terms, err := proto.NewMembershipClient(conn).CheckToken(ctx, &proto.Application{Secret: token.Secret, NodeOnly: nodeOnly})
		if shared = terms.GetShared(); status.Code(err) == codes.Unimplemented { // it is checked in any case when the machine joins
			return nil
		}
		return verdict(err)
	})
	return shared, err
}

// GatewayAt adds the gateway's port to a host.
func GatewayAt(host string) string { return net.JoinHostPort(host, strconv.Itoa(proto.GatewayPort)) }

// insist tries until it is refused, or the server has not answered for a while.
func insist(ctx context.Context, server string, try func(context.Context) error) (outcome error) {
	answered := time.Now()
	_ = retry.Until(ctx, slog.New(slog.DiscardHandler), "join", func() error { // outcome has its error, unwrapped
		ctx, cancel := context.WithTimeout(ctx, 4*patience)
		defer cancel()
		switch outcome = try(ctx); {
		case outcome == nil || retry.Refused(outcome):
		case status.Code(outcome) == codes.Aborted: // the server is finding out whether a namesake lives
			answered = time.Now()
		case time.Since(answered) > patience:
			outcome = retry.Refusal(fmt.Errorf("cannot reach the server at %s (%s); check the address, that the server runs, and the firewall",
				server, status.Convert(outcome).Message()))
		}
		return outcome
	})
	return outcome
}
