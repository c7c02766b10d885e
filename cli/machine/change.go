package machine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/atomicwriter"

	"coracle/internal/datadir"
	"coracle/internal/enrol"
	"coracle/internal/preflight"
	"coracle/internal/settings"
)

// change is an init or a join that has passed its checks.
type change struct {
	*Machine
	wanted   roles
	settings *settings.Settings
	text     []byte // of the new settings file
	findings preflight.Findings
	// renewed says that the node has a certificate that a running agent does not know.
	renewed bool
}

// prepare checks, and changes nothing. Host is the server that is being joined, if any.
func (m *Machine) prepare(ctx context.Context, s *settings.Settings, wanted roles, host string) (c *change, err error) {
	if m.was.node && !wanted.node {
		return nil, errors.New("this machine is a node already; `kubectl cordon` keeps pods off it, or run `coracle reset` first")
	}
	if err := checkSettings(s, wanted); err != nil {
		return nil, err
	}
	c = &change{Machine: m, wanted: wanted, settings: s}
	if c.text, err = s.WithGiven(); err != nil {
		return nil, err
	}
	if err := errors.Join(datadir.Check(settings.ServerDir), datadir.Check(settings.AgentDir)); err != nil {
		return nil, err
	}
	if m.was.node {
		if _, err := enrol.Load(settings.AgentDir, s.Name); err != nil {
			return nil, err
		}
	}
	options := s.CheckOptions(host)
	options.Server, options.Node, options.Installed = wanted.server, wanted.node, m.was.server || m.was.node
	c.findings = preflight.Machine(ctx, options)
	return c, c.findings.Err()
}

func checkSettings(s *settings.Settings, wanted roles) error {
	check := s.CheckRanges
	if wanted.server {
		check = s.CheckServer
	}
	if err := check(); err != nil || !wanted.node {
		return err
	}
	if len(enrol.NameFaults(s.Name)) > 0 {
		return fmt.Errorf("%q cannot name a node; give --name up to 63 lower-case letters, digits, dashes and dots", s.Name)
	}
	// The node keeps its name when the machine gets another.
	if err := s.Give("name", s.Name); err != nil {
		return err
	}
	_, err := s.NodeServer()
	return err
}

// enrol gets the node its certificate. If that fails, nothing is written.
func (c *change) enrol(ctx context.Context, host, token string) error {
	identity := filepath.Join(settings.AgentDir, "identity.pem")
	before, _ := os.ReadFile(identity)
	err := enrol.Node(ctx, enrol.Request{Server: host, Name: c.settings.Name, Token: strings.TrimSpace(token), DataDir: settings.AgentDir})
	after, _ := os.ReadFile(identity)
	c.renewed = !bytes.Equal(before, after)
	return err
}

// apply writes the settings and calls start. If that fails, it puts the machine back as it was.
func (c *change) apply(ctx context.Context, start func() error) error {
	c.findings.Print(c.out)
	err := writeSettings(c.settings.Path, c.text)
	if err == nil {
		err = start()
	}
	if err == nil || errors.Is(err, errStillTrying) {
		return err
	}
	if failure := c.undo(context.WithoutCancel(ctx)); failure != nil {
		return fmt.Errorf("%w; and the machine could not be put back: %w", err, failure)
	}
	return err
}

// undo leaves alone a role that was not asked for: what is there of it is someone else's work.
func (c *change) undo(ctx context.Context) (err error) {
	if c.wanted.node && !c.was.node {
		err = removeNode(ctx, false)
	} else if c.wanted.node && !c.enabled.node {
		err = retire(ctx, agentUnit)
	}
	if c.wanted.server && !c.was.server {
		err = errors.Join(err, removeServer(ctx))
	} else if c.wanted.server && !c.enabled.server {
		err = errors.Join(err, retire(ctx, serverUnit))
	}
	err = errors.Join(err, writeSettings(c.settings.Path, c.settings.Text()))
	if c.settingsChanged() {
		err = errors.Join(err, systemctl(ctx, "try-restart", serverUnit, agentUnit))
	}
	return err
}

func (c *change) settingsChanged() bool { return !bytes.Equal(c.text, c.settings.Text()) }

func (c *change) startServer(ctx context.Context) error {
	err := bringUp(ctx, serverUnit, c.settingsChanged())
	if err == nil {
		c.say("The server is up at %s.", netip.AddrPortFrom(c.settings.Address, c.settings.Port))
	}
	return err
}

func (c *change) startAgent(ctx context.Context) error {
	err := bringUp(ctx, agentUnit, c.settingsChanged() || c.renewed)
	if err == nil {
		c.say("Node %s is Ready.", c.settings.Name)
	}
	return err
}

// writeSettings removes a file that has no text, and then its folder if that is empty.
func writeSettings(path string, text []byte) error {
	if len(text) == 0 {
		err := os.RemoveAll(path)
		removeIfEmpty(settings.Dir)
		return err
	}
	if old, _ := os.ReadFile(path); bytes.Equal(old, text) {
		return nil
	}
	mode := os.FileMode(0o644)
	if about, err := os.Stat(path); err == nil {
		mode = about.Mode().Perm()
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := os.MkdirAll(settings.Dir, 0o755); err != nil {
		return err
	}
	return atomicwriter.WriteFile(path, text, mode)
}
