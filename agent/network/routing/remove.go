package routing

import (
	"errors"

	"github.com/vishvananda/netlink"

	"coracle/agent/network/addressing"
)

// Remove takes away our routes, addresses and tunnel.
func Remove() error {
	routes, err := listRoutes()
	for _, route := range routes {
		if route.Protocol == addressing.RouteProtocol {
			err = errors.Join(err, removeRoute(route))
		}
	}
	addresses, listErr := listAddresses()
	return errors.Join(err, listErr, syncAddresses(addresses), removeTunnel())
}

// Links lists the host's links.
func Links() ([]netlink.Link, error) { return dump("links", netlink.LinkList) }
