package settings

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"coracle/internal/preflight"
)

// CheckRanges refuses ranges that no cluster could have.
func (s *Settings) CheckRanges() error {
	usable := func(r netip.Prefix, shortest int) bool {
		return r.Addr().Is4() && r == r.Masked() && r.Bits() >= shortest && r.Bits() <= 24
	}
	switch {
	case !usable(s.PodRange, 8):
		return fmt.Errorf("%s %s is not an IPv4 network of size /8 to /24; write it like 10.244.0.0/16", s.source("pod-range"), s.PodRange)
	case !usable(s.ServiceRange, 12):
		return fmt.Errorf("%s %s is not an IPv4 network of size /12 to /24; write it like 10.96.0.0/16", s.source("service-range"), s.ServiceRange)
	case s.PodRange.Overlaps(s.ServiceRange):
		return fmt.Errorf("%s %s overlaps %s %s; change one", s.source("pod-range"), s.PodRange, s.source("service-range"), s.ServiceRange)
	}
	return nil
}

// CheckServer refuses settings that no server could run with.
func (s *Settings) CheckServer() error {
	switch err := s.CheckRanges(); {
	case err != nil:
		return err
	case !s.Address.Is4() || s.Address.IsUnspecified():
		return fmt.Errorf("%s %s is not one that a node can dial; give this machine's IPv4 address", s.source("address"), s.Address)
	case s.PodRange.Contains(s.Address) || s.ServiceRange.Contains(s.Address):
		return fmt.Errorf("%s %s lies in the pod or Service range; choose another --pod-range or --service-range", s.source("address"), s.Address)
	case s.Port == 0:
		return fmt.Errorf("%s 0 is no port; give one like 6443", s.source("port"))
	case s.NodeLostAfter < time.Second:
		return fmt.Errorf("%s %s is too short; give at least 1s", s.source("node-lost-after"), s.NodeLostAfter)
	case strings.ContainsAny(s.Join, ":/"):
		return fmt.Errorf("%s %s is not an IPv4 address or a host name; give one, with no port", s.source("join"), s.Join)
	}
	return nil
}

// CheckOptions says what to check the machine against, but not in which roles. Host is the server that it dials, if any.
func (s *Settings) CheckOptions(host string) preflight.Options {
	options := preflight.Options{Ranges: []netip.Prefix{s.PodRange, s.ServiceRange}, APIPort: s.Port}
	if host != "" {
		options.ServerAddress = net.JoinHostPort(host, strconv.Itoa(int(s.Port)))
	}
	return options
}

// NodeServer returns the server that this machine's agent dials: the one that it was told of, or else its own.
func (s *Settings) NodeServer() (string, error) {
	if s.Server == "" && s.Address.IsValid() {
		return s.Address.String(), nil
	}
	if s.Server == "" || strings.ContainsAny(s.Server, ":/") {
		return "", fmt.Errorf("give the server's IPv4 address or host name, with no port, with --server or as server in %s; `coracle join` does that", s.Path)
	}
	return s.Server, nil
}

// source names a setting as the user wrote it.
func (s *Settings) source(name string) string {
	if flag := s.flags.Lookup(name); flag.Changed || len(s.text) == 0 || flag.Value.String() == flag.DefValue {
		return "--" + name
	}
	return s.Path + ": " + keyOf(name)
}
