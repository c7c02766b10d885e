package checkup

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"coracle/agent/network/addressing"
	"coracle/agent/network/firewall"
	"coracle/agent/network/routing"
	"coracle/internal/preflight"
)

func ranges(plan addressing.Plan) findings {
	if err := routing.CheckRanges(plan); err != nil {
		return faultOf(preflight.Fatal, "ranges", err.Error())
	}
	return preflight.Pass("ranges", "no route overlaps %s or %s", plan.Cluster, plan.Services)
}

func firewalls(ctx context.Context, options preflight.Options, plan addressing.Plan) (faults findings) {
	var blockers, doubts []string
	var err error
	if options.Node {
		blockers, err = firewall.Blockers(plan.Cluster)
		blockers = append(blockers, legacyBlockers(ctx, plan)...)
	}
	if options.Server && err == nil {
		doubts, err = firewall.PortBlockers(serverPorts(options))
	}
	if err != nil {
		return preflight.Fault(preflight.Warned, "firewall", err.Error(), "run `modprobe nf_tables`")
	}
	for _, blocker := range blockers {
		faults = append(faults, faultOf(preflight.Failed, "firewall", blocker)...)
	}
	// A rule can admit a port without naming it, such as by the client's address.
	for _, doubt := range doubts {
		faults = append(faults, faultOf(preflight.Warned, "firewall", doubt)...)
	}
	return faults.Or(preflight.Pass("firewall", "no chain drops the cluster's traffic by default"))
}

// legacyBlockers reads the rules that nftables does not show.
func legacyBlockers(ctx context.Context, plan addressing.Plan) (blockers []string) {
	// To list a table that is not in use would create it.
	if tables, _ := os.ReadFile("/proc/net/ip_tables_names"); !slices.Contains(strings.Fields(string(tables)), "filter") {
		return nil
	}
	rules, _ := output(ctx, "iptables-legacy", "-w", "-S")
	for _, chain := range []string{"INPUT", "FORWARD"} {
		if strings.Contains(rules, "-P "+chain+" DROP") && !strings.Contains(rules, plan.Cluster.String()) {
			blockers = append(blockers, fmt.Sprintf("chain %[1]s of iptables-legacy drops pod traffic; to let it pass, run: "+
				"iptables-legacy -I %[1]s -s %[2]s -j ACCEPT && iptables-legacy -I %[1]s -d %[2]s -j ACCEPT", chain, plan.Cluster))
		}
	}
	return blockers
}
