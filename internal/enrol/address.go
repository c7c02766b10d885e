package enrol

import (
	"context"
	"fmt"
	"net"
	"net/netip"
)

// AddressTowards returns a machine's address in a cluster: the source of its route to a server's host and port.
func AddressTowards(ctx context.Context, server string) (netip.Addr, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "udp4", server) // sends nothing
	if err != nil {
		return netip.Addr{}, fmt.Errorf("look up this machine's address: %w", err)
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}
