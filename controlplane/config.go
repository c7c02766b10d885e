package controlplane

import (
	"fmt"
	"net/netip"
	"time"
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
	case c.LostAfter < time.Second:
		return fmt.Errorf("--node-lost-after %s is too short; give at least 1s", c.LostAfter)
	}
	return nil
}
