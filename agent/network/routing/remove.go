package routing

import (
	"errors"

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

// Dump is for others that list what the kernel may be changing.
func Dump[T any](what string, list func() ([]T, error)) ([]T, error) { return dump(what, list) }
