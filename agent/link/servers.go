package link

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/sys/atomicwriter"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"coracle/internal/enrol"
	"coracle/proto"
)

const (
	// A server that is not active passes a connection on to the one that is. The agent takes
	// that way only if no direct one opens in this time: the middle server might die.
	directPatience = 300 * time.Millisecond
	askAgain       = 100 * time.Millisecond
)

var errNoServer = errors.New("no server is active and in reach")

// servers is the list of the cluster's servers as it was last heard. It is kept on
// disk, so that an agent can start while the server that it was told of is down.
type servers struct {
	given, path string

	mu    sync.Mutex
	heard []string // addresses, sorted
}

func loadServers(config Config) *servers {
	s := &servers{given: config.Server, path: filepath.Join(config.DataDir, "servers")}
	text, _ := os.ReadFile(s.path) // without it, the given server tells the rest
	s.heard = strings.Fields(string(text))
	return s
}

// all returns the host and port of each server.
func (s *servers) all() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := []string{s.given}
	for _, address := range s.heard {
		if server := s.at(address); server != s.given {
			all = append(all, server)
		}
	}
	return all
}

func (s *servers) at(address string) string {
	_, port, _ := net.SplitHostPort(s.given)
	return net.JoinHostPort(address, port)
}

// isActive says whether an echo came straight from the server that sent it.
func (s *servers) isActive(server string, echo *proto.Beat) bool {
	return len(echo.GetServers()) == 0 || s.at(echo.GetServers()[0]) == server
}

// learn takes the list from an echo, and says whether it was news.
func (s *servers) learn(echo *proto.Beat) (news bool, err error) {
	heard := slices.Sorted(slices.Values(echo.GetServers()))
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Equal(heard, s.heard) {
		return false, nil
	}
	s.heard = heard
	return true, atomicwriter.WriteFile(s.path, []byte(strings.Join(heard, "\n")+"\n"), 0o600)
}

type answer struct {
	server string
	echo   *proto.Beat
}

// findActive asks all servers at once, until one answers or ctx ends.
func (l *Link) findActive(ctx context.Context, identity *tls.Config) (answer, error) {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	all := l.servers.all()
	answers := make(chan answer, len(all))
	for _, server := range all {
		asking.Go(func() {
			for ctx.Err() == nil {
				if echo, err := l.ask(ctx, server, identity); err == nil || turnedAway(err) {
					answers <- answer{server, echo}
					return
				}
				pause(ctx, askAgain)
			}
		})
	}
	var indirect answer
	var settle <-chan time.Time
	for {
		select {
		case got := <-answers:
			if l.servers.isActive(got.server, got.echo) {
				return got, nil
			}
			if settle == nil {
				indirect, settle = got, time.After(directPatience)
			}
		case <-settle:
			return indirect, nil
		case <-ctx.Done():
			return answer{}, errNoServer
		}
	}
}

// turnedAway says that the active server has answered, with a refusal that the greeting will cure or explain.
func turnedAway(err error) bool {
	return slices.Contains([]codes.Code{codes.PermissionDenied, codes.Unauthenticated, codes.FailedPrecondition}, status.Code(err))
}

// ask exchanges one beat with a server.
func (l *Link) ask(ctx context.Context, server string, identity *tls.Config) (*proto.Beat, error) {
	ctx, cancel := l.patience.limit(ctx)
	defer cancel()
	conn, err := enrol.Dial(server, identity)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	stream, err := proto.NewGatewayClient(conn).Heartbeat(ctx)
	if err != nil {
		return nil, err
	}
	return exchange(stream)
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}
