package servers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"coracle/controlplane/store"
)

// Server is one line of `coracle server list`.
type Server struct {
	Address string `json:"address"`
	Role    Role   `json:"role"`
	// Reachable says that it answered the active server just now.
	Reachable bool `json:"reachable"`

	member store.Member
	fault  error // why it is not reachable
}

// Role is what a server does at present.
type Role string

// A joining server has no vote yet.
const (
	Active  Role = "active"
	Standby Role = "standby"
	Joining Role = "joining"
)

// ErrHandedOver is the active server's answer to its own removal, which is for its successor to do.
var ErrHandedOver = errors.New("another server has been made the active one; ask again")

// Addresses returns the address of every server, this one first.
func (p *Port) Addresses() []string {
	addresses := []string{p.Peering.Address.Addr().String()}
	for _, member := range p.store.Load().Members() {
		if member.Address != p.Peering.Address {
			addresses = append(addresses, member.Address.Addr().String())
		}
	}
	return addresses
}

// List returns the servers by address. The roles are right only on the active server.
func (p *Port) List(ctx context.Context) []Server {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	members := p.store.Load().Members()
	list := make([]Server, len(members))
	var pings sync.WaitGroup
	for i, member := range members {
		list[i] = Server{member.Address.Addr().String(), Standby, true, member, nil}
		if member.Address == p.Peering.Address {
			list[i].Role = Active
			continue
		}
		if member.Learner {
			list[i].Role = Joining
		}
		pings.Go(func() {
			list[i].fault = call(ctx, p.client, http.MethodGet, member.Address.String(), pingPath, "", nil, func(io.Reader) error { return nil })
			list[i].Reachable = list[i].fault == nil
		})
	}
	pings.Wait()
	return list
}

// Remove takes a server out of the cluster, unless that would stop the cluster.
func (p *Port) Remove(ctx context.Context, address string) error {
	p.removing.Lock()
	defer p.removing.Unlock()
	all := p.List(ctx)
	member, err := removable(all, address)
	if err != nil {
		return err
	}
	if member.Address != p.Peering.Address {
		return p.store.Load().Remove(ctx, member)
	}
	successor := all[slices.IndexFunc(all, func(s Server) bool { return s.Role == Standby && s.Reachable })]
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// It fails also when it works and the request ends with the tenure. Either way the caller asks again.
	_ = p.store.Load().HandOver(ctx, successor.member)
	return ErrHandedOver
}

func removable(all []Server, address string) (store.Member, error) {
	at := slices.IndexFunc(all, func(s Server) bool { return s.Address == address })
	if at < 0 {
		return store.Member{}, errors.New("no server has that address; see `coracle server list`")
	}
	voters, live := 0, 0
	for i, server := range all {
		if i != at && server.Role != Joining {
			voters++
			if server.Reachable {
				live++
			}
		}
	}
	switch {
	case voters == 0:
		return store.Member{}, errors.New("it is the cluster's only server; join another first")
	case 2*live <= voters:
		return store.Member{}, fmt.Errorf("only %d of the other %d servers can be reached, which is no majority; remove or repair the unreachable ones first", live, voters)
	}
	return all[at].member, nil
}
