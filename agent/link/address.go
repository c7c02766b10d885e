package link

import (
	"context"
	"fmt"
	"net/netip"

	"coracle/internal/enrol"
	"coracle/internal/retry"
)

// Address returns the node's address: the source of its route to the server.
func (l *Link) Address(ctx context.Context) (netip.Addr, error) {
	err := l.retry(ctx, "find a route to the server", func() (err error) {
		l.address, err = enrol.AddressTowards(ctx, l.config.Server)
		return err
	})
	return l.address, err
}

// checkAddress ends the agent when the node's address is no longer the one that its routes, rules
// and pods were given. It comes once a server has answered, since before that, as early in a
// boot, the route may still be the default one.
func (l *Link) checkAddress(ctx context.Context) error {
	if now, err := enrol.AddressTowards(ctx, l.config.Server); err == nil && l.address.IsValid() && now != l.address {
		return retry.Refusal(fmt.Errorf("its address has changed from %s to %s, which the agent takes when it starts again", l.address, now))
	}
	return nil
}
