// Package lab runs a whole cluster on one machine, and switches its hosts off
// and on. It runs the production binaries, which know nothing of it.
//
// A lab belongs to the network namespace that it was made in. All that it adds
// to the machine is on record before it exists, so Down can always remove it.
package lab

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"coracle/lab/cgroups"
	"coracle/lab/host"
	"coracle/lab/kubeconfig"
	"coracle/lab/wiring"
)

// Lab is a lab's record, which is kept in its folder.
type Lab struct {
	Version       int               `json:"version"`
	Name          string            `json:"name"`
	Namespace     uint64            `json:"namespace"` // the inode of its network namespace
	Binaries      string            `json:"binaries"`  // the folder with coracle-server and coracle-agent
	Ranges        Ranges            `json:"ranges"`
	Nameservers   []netip.Addr      `json:"nameservers,omitempty"` // none: the machine's, at each boot
	LostAfter     time.Duration     `json:"lostAfter,omitempty"`
	Hosts         []*Host           `json:"hosts"`
	Gateway       netip.Addr        `json:"gateway,omitzero"` // the node through which the machine reaches Services
	Front         netip.Addr        `json:"front,omitzero"`   // the server through which it reaches the API
	Kubeconfig    *kubeconfig.Entry `json:"kubeconfig,omitempty"`
	SetForwarding bool              `json:"setForwarding,omitempty"` // the machine did not forward packets before

	dir string
}

// Ranges are the addresses that a lab takes from the machine.
type Ranges struct {
	Hosts    netip.Prefix `json:"hosts"`
	Pods     netip.Prefix `json:"pods"`
	Services netip.Prefix `json:"services"`
}

func (r Ranges) address(offset int) netip.Addr {
	address := r.Hosts.Addr().As4()
	address[3] = byte(offset)
	return netip.AddrFrom4(address)
}

// Role says which program a host runs.
type Role string

// The roles.
const (
	Server Role = "server"
	Node   Role = "node"
)

// Host is one of a lab's machines.
type Host struct {
	Name     string          `json:"name"`
	Role     Role            `json:"role"`
	Address  netip.Addr      `json:"address"`
	PodRange netip.Prefix    `json:"podRange,omitzero"`
	Process  host.Process    `json:"process,omitzero"`
	Cgroups  []cgroups.Group `json:"cgroups,omitempty"`
	Paused   bool            `json:"paused,omitempty"`
	Side     int             `json:"side,omitempty"` // of a partition; 0 unless it has been cut off
}

// DefaultName is that of the lab that commands mean unless told another.
const DefaultName = "lab"

// Hint quotes the command that does something to this lab, and to no other.
func (l *Lab) Hint(words ...string) string {
	if l.Name != DefaultName {
		words = append(words, "--name", l.Name)
	}
	return "`coracle lab " + strings.Join(words, " ") + "`"
}

// Host finds a host by name.
func (l *Lab) Host(name string) (*Host, error) {
	var names []string
	for _, h := range l.Hosts {
		if h.Name == name {
			return h, nil
		}
		names = append(names, h.Name)
	}
	return nil, fmt.Errorf("lab %q has no host %q; its hosts are %s", l.Name, name, strings.Join(names, ", "))
}

// Select finds the named hosts, or all if none is named.
func (l *Lab) Select(names []string) ([]*Host, error) {
	for _, name := range names {
		if _, err := l.Host(name); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(slices.Clone(l.Hosts), func(h *Host) bool {
		return len(names) > 0 && !slices.Contains(names, h.Name)
	}), nil
}

// LogFile holds all that a host's program has printed.
func (l *Lab) LogFile(h *Host) string { return filepath.Join(l.disk(h), "log") }

// WithRole lists the servers or the nodes.
func (l *Lab) WithRole(role Role) []*Host {
	return slices.DeleteFunc(slices.Clone(l.Hosts), func(h *Host) bool { return h.Role != role })
}

// firstServer founds the cluster. After that it is like any other.
func (l *Lab) firstServer() *Host { return l.Hosts[0] }

func (l *Lab) disk(h *Host) string { return filepath.Join(l.dir, h.Name) }

// dataDir is the host's /var/lib/coracle.
func (l *Lab) dataDir(h *Host) string { return filepath.Join(l.disk(h), "data") }

// configDir is the host's /etc/coracle.
func (l *Lab) configDir(h *Host) string { return filepath.Join(l.disk(h), "config") }

func (l *Lab) network() wiring.Network {
	// No two labs in a namespace share a host range, so it makes a unique name.
	first := l.Ranges.Hosts.Addr().As4()
	return wiring.Network{Bridge: fmt.Sprintf("lab%x", first[:3]), Hosts: l.Ranges.Hosts}
}
