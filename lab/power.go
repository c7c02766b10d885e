package lab

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"coracle/lab/cgroups"
	"coracle/lab/host"
	"coracle/lab/wiring"
)

// Kill cuts the power of hosts. The others hear silence, not a reset.
func (l *Lab) Kill(names []string) error {
	return l.switchHosts(names, l.powerOff)
}

// Start powers on those of the named hosts that are off, or of all hosts if
// none is named. They have their disks, and nothing else of their last run.
func (l *Lab) Start(names []string) error {
	return l.switchHosts(names, func(hosts []*Host) error {
		hosts = slices.DeleteFunc(hosts, func(h *Host) bool { return h.Process.Running() })
		// A host that ended by itself has left its link and its cgroups behind.
		if err := l.powerOff(hosts); err != nil {
			return err
		}
		return l.powerOn(hosts)
	})
}

func (l *Lab) switchHosts(names []string, change func([]*Host) error) error {
	return l.update(func() error {
		hosts, err := l.Select(names)
		if err != nil {
			return err
		}
		// Some hosts may have changed even if another failed.
		return errors.Join(change(hosts), l.rewire())
	})
}

func (l *Lab) powerOn(hosts []*Host) error {
	pending := map[*Host]*host.Pending{}
	for _, h := range hosts {
		created, err := host.Create(l.LogFile(h))
		if err != nil {
			return fmt.Errorf("host %s: %w", h.Name, err)
		}
		defer created.Close()
		pending[h], h.Process = created, created.Process
		if h.Cgroups, err = cgroups.Choose(fmt.Sprintf("coracle-%s.%s", filepath.Base(l.dir), h.Name)); err != nil {
			return err
		}
	}
	if err := l.save(); err != nil {
		return err
	}
	// The network is missing not only at first, but also after the machine reboots.
	if err := errors.Join(l.network().Create(), wiring.StartForwarding()); err != nil {
		return err
	}
	return each(hosts, func(h *Host) error {
		if err := cgroups.Join(h.Cgroups, h.Process.PID); err != nil {
			return err
		}
		if err := l.network().Plug(h.Process.PID, h.Address); err != nil {
			return err
		}
		return pending[h].Boot(l.hostSpec(h))
	})
}

func (l *Lab) powerOff(hosts []*Host) error {
	// All links go first, so that no host sees another's sockets close.
	if err := each(hosts, func(h *Host) error { return l.network().Unplug(h.Address) }); err != nil {
		return err
	}
	return each(hosts, halt)
}

func halt(h *Host) error {
	// Under cgroup v1, a frozen process does not die.
	if err := thaw(h); err != nil {
		return err
	}
	if err := h.Process.Kill(); err != nil {
		return err
	}
	if err := cgroups.Remove(h.Cgroups); err != nil {
		return err
	}
	h.Process, h.Cgroups = host.Process{}, nil
	return nil
}

// each works on all the hosts at once, and returns the first host's error:
// when several fail, the cause is the same.
func each(hosts []*Host, work func(*Host) error) error {
	errs := make([]error, len(hosts))
	var group sync.WaitGroup
	for i, h := range hosts {
		group.Go(func() { errs[i] = work(h) })
	}
	group.Wait()
	for i, err := range errs {
		if err != nil {
			return fmt.Errorf("host %s: %w", hosts[i].Name, err)
		}
	}
	return nil
}
