package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/sys/atomicwriter"

	"coracle/lab/kubeconfig"
	"coracle/lab/wiring"
)

// Up makes a lab, and returns when every node is Ready. If it fails or ctx
// ends, it removes what it made.
func Up(ctx context.Context, options Options) (*Lab, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	l, err := locate(options.Name)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(l.dir), 0o700); err != nil {
		return nil, err
	}
	if err := os.Mkdir(l.dir, 0o700); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("lab %q exists already; %s powers it on, and %s removes it", l.Name, l.Hint("start"), l.Hint("down"))
	} else if err != nil {
		return nil, err
	}
	return l, l.locked(func() error {
		if err := options.checkMachine(); err != nil {
			return errors.Join(err, l.removeFolder())
		}
		l.Binaries, l.Ranges, l.Nameservers, l.Hosts = options.Binaries, options.Ranges, options.Nameservers, options.hosts()
		l.LostAfter, l.SetForwarding = options.LostAfter, !wiring.Forwarding()
		err := l.build(ctx, options)
		if err != nil {
			options.Progress("Removing what was made")
			err = errors.Join(err, l.remove())
		}
		return err
	})
}

func (l *Lab) build(ctx context.Context, options Options) error {
	options.Progress(fmt.Sprintf("Starting %d hosts on %s", len(l.Hosts), l.Ranges.Hosts))
	if len(l.nameservers()) == 0 {
		options.Progress("Outside names will not resolve: no name server is in reach (see --dns)")
	}
	if err := l.makeDisks(options.AgentConfig); err != nil {
		return err
	}
	if err := l.powerOn(l.Hosts); err != nil {
		return err
	}
	if err := l.formCluster(ctx, options.Progress); err != nil {
		return err
	}
	if err := l.rewire(); err != nil {
		return err
	}
	return l.addContext(options.Kubeconfig)
}

func (l *Lab) formCluster(ctx context.Context, progress func(string)) error {
	ctx, cancel := l.watchBoot(ctx)
	defer cancel()
	if err := l.handOut(ctx, joinToken, l.WithRole(Node)); err != nil {
		return err
	}
	if err := l.handOut(ctx, serverToken, l.WithRole(Server)[1:]); err != nil {
		return err
	}
	if err := l.awaitServers(ctx, progress); err != nil {
		return err
	}
	return l.awaitNodes(ctx, progress)
}

func (l *Lab) addContext(file string) error {
	admin, err := l.AdminKubeconfig()
	if err != nil {
		return err
	}
	entry, err := kubeconfig.Add(file, "coracle-"+l.Name, admin)
	if err != nil {
		return err
	}
	l.Kubeconfig = &entry
	return l.save()
}

func (l *Lab) makeDisks(agentConfig []byte) error {
	for _, h := range l.Hosts {
		if err := errors.Join(os.MkdirAll(l.dataDir(h), 0o755), os.MkdirAll(l.configDir(h), 0o755)); err != nil {
			return err
		}
	}
	if agentConfig == nil {
		return nil
	}
	return l.give(l.WithRole(Node), "coracle.yaml", agentConfig)
}

// handOut copies a token from the first server, once it has written it.
func (l *Lab) handOut(ctx context.Context, name string, hosts []*Host) error {
	if len(hosts) == 0 {
		return nil
	}
	token, err := awaitFile(ctx, l.serverFile(l.firstServer(), name))
	if err != nil {
		return err
	}
	return l.give(hosts, name, token)
}

// give puts a file in the hosts' /etc/coracle.
func (l *Lab) give(hosts []*Host, name string, content []byte) error {
	return each(hosts, func(h *Host) error {
		return atomicwriter.WriteFile(filepath.Join(l.configDir(h), name), content, 0o600)
	})
}
