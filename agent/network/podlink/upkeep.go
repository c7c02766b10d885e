package podlink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
)

// grace is how long the kernel gets to remove detached pods' links by itself.
const grace = 2 * time.Second

// Run removes the links that outlive their pods, as they do while an unclosed
// connection keeps a namespace alive.
func (l *Links) Run(ctx context.Context, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.detached:
		}
		l.mu.Lock()
		ips := l.leftover
		l.leftover = nil
		l.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-time.After(grace):
		}
		for _, ip := range ips {
			if err := l.removeLeftover(ip); err != nil {
				log.Warn("cannot remove a deleted pod's link", "ip", ip, "error", err)
			}
		}
	}
}

func (l *Links) removeLeftover(ip netip.Addr) error {
	link, err := netlink.LinkByName(addressing.PodLink(ip))
	if err != nil {
		return ignoreGone(err)
	}
	// If the address is free after we saw the link, the link is no new pod's, and
	// one that is made later has another index.
	l.mu.RLock()
	free := slices.Contains(l.free, ip)
	l.mu.RUnlock()
	if !free {
		return nil
	}
	return ignoreGone(netlink.LinkDel(link))
}

// removeStrays removes the links that an earlier agent had no time for.
func (l *Links) removeStrays() error {
	links, err := netlink.LinkList()
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return fmt.Errorf("list links: %w", err)
	}
	wanted := map[string]bool{}
	for ip := range l.byIP {
		wanted[addressing.PodLink(ip)] = true
	}
	for _, link := range links {
		if name := link.Attrs().Name; strings.HasPrefix(name, addressing.PodLinkPrefix) && !wanted[name] {
			if err := ignoreGone(netlink.LinkDel(link)); err != nil {
				return fmt.Errorf("remove link %s: %w", name, err)
			}
		}
	}
	return nil
}

// Repair reconnects the pods that the node has no route to.
func (l *Links) Repair(routed map[netip.Prefix]bool) error {
	var errs []error
	for _, a := range l.All() {
		if routed[addressing.Single(a.IP)] {
			continue
		}
		if err := l.repair(a.UID); err != nil {
			errs = append(errs, fmt.Errorf("reconnect pod %s: %w", a.UID, err))
		}
	}
	return errors.Join(errs...)
}

func (l *Links) repair(uid string) error {
	defer l.takeTurn(uid)()
	a, ok := l.Get(uid)
	if !ok {
		return nil
	}
	link, err := netlink.LinkByName(addressing.PodLink(a.IP))
	if err != nil {
		// A privileged pod may delete its own link.
		return ignoreGone(err)
	}
	return l.raiseHostEnd(link, a.IP)
}

func removeLink(name string) error {
	link, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.LinkDel(link)
	}
	return ignoreGone(err)
}

func ignoreGone(err error) error {
	if errors.As(err, &netlink.LinkNotFoundError{}) || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}
