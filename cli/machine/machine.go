// Package machine puts a real machine into a cluster under systemd, and takes it out again.
// All that can be checked is checked before the first change, and a start that fails is undone.
package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"coracle/internal/settings"
)

// Machine is this machine, which one command has at a time.
type Machine struct {
	io.Closer
	out io.Writer
	// was is what it was when the command began.
	was roles
	// enabled says which units were to start at boot.
	enabled roles
}

type roles struct{ server, node bool }

// Open refuses a machine that the commands cannot work on. Progress goes to out.
func Open(ctx context.Context, out io.Writer) (*Machine, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("this needs root; run it with sudo")
	}
	server, serverErr := isEnabled(ctx, serverUnit)
	node, nodeErr := isEnabled(ctx, agentUnit)
	if err := cmp.Or(serverErr, nodeErr); err != nil {
		return nil, err
	}
	lock, err := takeLock(lockFile)
	if err != nil {
		return nil, err
	}
	return &Machine{Closer: lock, out: out, enabled: roles{server, node}, was: roles{
		server: exists(filepath.Join(settings.ServerDir, "etcd")),
		node:   exists(filepath.Join(settings.AgentDir, "identity.pem")),
	}}, nil
}

// IsServer says whether the machine held a copy of a cluster's store when it was opened.
func (m *Machine) IsServer() bool { return m.was.server }

func (m *Machine) say(format string, args ...any) { fmt.Fprintf(m.out, format+"\n", args...) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
