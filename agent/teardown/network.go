package teardown

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
	"coracle/agent/network/firewall"
	"coracle/agent/network/routing"
	"coracle/agent/network/ruleset"
)

func removeNetwork() error {
	if err := errors.Join(removePodLinks(), routing.Remove(), firewall.Withdraw(), removeTables()); err != nil {
		return fmt.Errorf("remove the pods' network: %w", err)
	}
	return nil
}

func removePodLinks() error {
	links, err := routing.Links()
	for _, link := range links {
		if link.Type() != "veth" || !strings.HasPrefix(link.Attrs().Name, addressing.PodLinkPrefix) {
			continue
		}
		// A link also goes by itself, with its pod's namespace.
		if failure := netlink.LinkDel(link); !errors.Is(failure, unix.ENODEV) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func removeTables() error {
	conn := new(nftables.Conn)
	tables, err := conn.ListTables()
	if err != nil {
		return err
	}
	for _, table := range tables {
		if table.Name == ruleset.TableName || table.Name == ruleset.PolicyTableName {
			conn.DelTable(table)
		}
	}
	return conn.Flush()
}
