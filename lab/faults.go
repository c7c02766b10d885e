package lab

import (
	"fmt"
	"path/filepath"
	"slices"

	"coracle/lab/cgroups"
)

// Pause freezes hosts, as suspending a virtual machine does: their processes
// stand still and their network is silent.
func (l *Lab) Pause(names []string) error {
	return l.switchHosts(names, func(hosts []*Host) error {
		for _, h := range hosts {
			if !h.Process.Running() {
				return fmt.Errorf("host %s is off; %s powers it on", h.Name, l.Hint("start", h.Name))
			}
		}
		return each(hosts, func(h *Host) error {
			err := cgroups.Freeze(h.Cgroups)
			h.Paused = err == nil
			return err
		})
	})
}

// Resume thaws the named hosts, or all if none is named.
func (l *Lab) Resume(names []string) error {
	return l.switchHosts(names, func(hosts []*Host) error { return each(hosts, thaw) })
}

func thaw(h *Host) error {
	if err := cgroups.Thaw(h.Cgroups); err != nil {
		return err
	}
	h.Paused = false
	return nil
}

// Cut parts hosts from the rest. They still reach each other and the machine.
func (l *Lab) Cut(names []string) error {
	return l.switchHosts(names, func(hosts []*Host) error {
		side := 1
		for slices.ContainsFunc(l.Hosts, func(h *Host) bool { return h.Side == side }) {
			side++
		}
		return moveTo(side, hosts)
	})
}

// Heal rejoins the named hosts, or all if none is named.
func (l *Lab) Heal(names []string) error {
	return l.switchHosts(names, func(hosts []*Host) error { return moveTo(0, hosts) })
}

func moveTo(side int, hosts []*Host) error {
	for _, h := range hosts {
		h.Side = side
	}
	return nil
}

// CrashAgent kills a node's agent with SIGKILL. The host's init restarts it.
func (l *Lab) CrashAgent(name string) error {
	return l.crash(name, filepath.Join(hostBinaries, agentProgram))
}

// CrashContainerd kills a node's containerd with SIGKILL. The agent restarts it.
func (l *Lab) CrashContainerd(name string) error { return l.crash(name, "containerd") }

func (l *Lab) crash(name, program string) error {
	return l.update(func() error {
		h, err := l.Host(name)
		if err != nil {
			return err
		}
		if err := h.Process.KillProgram(program); err != nil {
			return fmt.Errorf("host %s: %w", name, err)
		}
		return nil
	})
}

// Healthy is the State of a host with no fault.
const Healthy = "on"

// State is "on", "off" or "paused", followed by ",cut" if the host is cut off.
func (h *Host) State() string {
	state := Healthy
	if !h.Process.Running() {
		state = "off"
	} else if h.Paused {
		state = "paused"
	}
	if h.Side != 0 {
		state += ",cut"
	}
	return state
}
