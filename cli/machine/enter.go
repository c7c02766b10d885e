package machine

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/moby/sys/atomicwriter"

	"coracle/internal/enrol"
	"coracle/internal/settings"
)

// Init makes the machine a cluster's first server, or brings up the one that it is.
// Once that serves, newToken is asked for a token for nodes, which Init uses and returns.
func (m *Machine) Init(ctx context.Context, s *settings.Settings, newToken func(context.Context) (string, error)) (token string, err error) {
	if !m.was.server && m.was.node {
		return "", fmt.Errorf("this machine is a node of the cluster at %s; run `coracle reset` first", s.Server)
	}
	if !m.was.server && s.Join+s.Server != "" {
		return "", fmt.Errorf("%s names another server; remove its join and server keys, or run `coracle join`", s.Path)
	}
	if err := settleAddress(s, ownAddress); err != nil {
		return "", err
	}
	c, err := m.prepare(ctx, s, roles{server: true, node: !s.NoNode}, "")
	if err != nil {
		return "", err
	}
	err = c.apply(ctx, func() error {
		if err := c.startServer(ctx); err != nil {
			return err
		}
		if token, err = newToken(ctx); err != nil || s.NoNode {
			return err
		}
		if err := c.enrol(ctx, s.Address.String(), token); err != nil {
			return err
		}
		return c.startAgent(ctx)
	})
	if err == nil && hypervisorNAT.Contains(s.Address) {
		m.say("If this is a VM, no other machine can reach %s. To add nodes, give it a private network and run this again with --address.", s.Address)
	}
	return token, err
}

// Join makes the machine a node of the cluster that has a server at host. A node of that cluster needs no token.
func (m *Machine) Join(ctx context.Context, s *settings.Settings, host, token string) error {
	if m.was.server {
		return errors.New("this machine is a server; run `coracle init` to bring it up, or `coracle reset` before it joins another cluster")
	}
	if s.Given("address") || s.Given("no-node") {
		return errors.New("--address and --no-node go with --server; a node's address is that of its route to the server")
	}
	if err := s.Give("server", host); err != nil {
		return err
	}
	if token != "" && !m.was.node {
		shared, err := enrol.CheckNodeToken(ctx, host, token)
		if err != nil {
			return err
		}
		// The machine is checked against these, now and by `coracle check`.
		if err := s.GiveSome(shared, "port", "pod-range", "service-range"); err != nil {
			return unknownSettings(err)
		}
	}
	c, err := m.prepare(ctx, s, roles{node: true}, host)
	if err != nil {
		return err
	}
	if err := c.enrol(ctx, host, token); err != nil {
		return err
	}
	return c.apply(ctx, func() error { return c.startAgent(ctx) })
}

// JoinAsServer makes the machine a further server of the cluster that has one at host.
func (m *Machine) JoinAsServer(ctx context.Context, s *settings.Settings, host, token string) error {
	if token != "" || !m.was.server {
		shared, err := enrol.CheckServerToken(ctx, host, token)
		if err != nil {
			return err
		}
		if err := s.GiveFlags(shared); err != nil {
			return unknownSettings(err)
		}
	}
	if err := s.Give("join", host); err != nil {
		return err
	}
	if err := settleAddress(s, func() (netip.Addr, error) { return enrol.AddressTowards(ctx, enrol.GatewayAt(host)) }); err != nil {
		return err
	}
	c, err := m.prepare(ctx, s, roles{server: true, node: !s.NoNode}, host)
	if err != nil {
		return err
	}
	if !s.NoNode {
		if err := c.enrol(ctx, host, token); err != nil {
			return err
		}
	}
	err = c.apply(ctx, func() error { return withServerToken(token, func() error { return c.startServer(ctx) }) })
	if err != nil || s.NoNode {
		return err
	}
	// The server has a vote by now, so it stays even if the agent fails.
	return c.startAgent(ctx)
}

func unknownSettings(err error) error {
	return fmt.Errorf("take the cluster's settings: %w; install the release that its servers run", err)
}

// withServerToken has the token on disk only while the server may need it: it opens every key of the cluster.
func withServerToken(token string, start func() error) error {
	if token == "" {
		return start()
	}
	if err := atomicwriter.WriteFile(settings.ServerTokenFile, []byte(strings.TrimSpace(token)+"\n"), 0o600); err != nil {
		return err
	}
	err := start()
	if errors.Is(err, errStillTrying) {
		return err
	}
	return errors.Join(err, os.Remove(settings.ServerTokenFile))
}

// settleAddress keeps the address that a server has, unless the machine has lost it and the user never named it.
func settleAddress(s *settings.Settings, choose func() (netip.Addr, error)) error {
	switch {
	case isLocal(s.Address):
		return nil
	case s.Given("address") || s.IsUsers("address"):
		return fmt.Errorf("%s is not an address of this machine; give one that `ip address` shows", s.Address)
	}
	address, err := choose()
	if err != nil {
		return err
	}
	return s.Give("address", address.String())
}
