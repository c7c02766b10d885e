package controlplane

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"time"

	"coracle/controlplane/archives"
)

const domain = "cluster.local"

// Config holds the server's settings.
type Config struct {
	DataDir string
	// Address is where nodes and pods reach this server's API.
	Address                netip.AddrPort
	ServiceRange, PodRange netip.Prefix
	// LostAfter is the silence after which a node is NotReady.
	LostAfter time.Duration
	// Join, if set, is the host of a server whose cluster this one joins with the token in TokenFile.
	Join, TokenFile string
}

// shared describes the settings that all of a cluster's servers must have in common.
func (c Config) shared() string {
	return fmt.Sprintf("--port %d %s --node-lost-after %s", c.Address.Port(), c.ranges(), c.LostAfter)
}

func (c Config) ranges() string {
	return fmt.Sprintf("--pod-range %s --service-range %s", c.PodRange, c.ServiceRange)
}

func (c Config) archives() archives.Folder {
	return archives.Folder(filepath.Join(c.DataDir, "archives"))
}

func (c Config) check() error {
	usable := func(r netip.Prefix, shortest int) bool {
		return r.Addr().Is4() && r == r.Masked() && r.Bits() >= shortest && r.Bits() <= 24
	}
	switch address := c.Address.Addr(); {
	case !usable(c.PodRange, 8):
		return fmt.Errorf("--pod-range %s is not an IPv4 network of size /8 to /24; write it like 10.244.0.0/16", c.PodRange)
	case !usable(c.ServiceRange, 12):
		return fmt.Errorf("--service-range %s is not an IPv4 network of size /12 to /24; write it like 10.96.0.0/16", c.ServiceRange)
	case c.PodRange.Overlaps(c.ServiceRange):
		return fmt.Errorf("--pod-range %s overlaps --service-range %s; change one", c.PodRange, c.ServiceRange)
	case !address.Is4() || address.IsUnspecified():
		return fmt.Errorf("--address %s is not one that a node can dial; give this machine's IPv4 address", address)
	case c.PodRange.Contains(address) || c.ServiceRange.Contains(address):
		return fmt.Errorf("--address %s lies in the pod or Service range; choose another --pod-range or --service-range", address)
	case strings.ContainsAny(c.Join, ":/"):
		return fmt.Errorf("--join %s is not an IPv4 address or a host name; give one, with no port", c.Join)
	case c.LostAfter < time.Second:
		return fmt.Errorf("--node-lost-after %s is too short; give at least 1s", c.LostAfter)
	}
	return nil
}
