// Package checkup tests whether a machine can be a server or a node, with the code
// that the agent would run. It changes nothing: what it tries out, it tries in a
// network namespace that ends with the trial.
package checkup

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"coracle/agent/network/addressing"
	"coracle/internal/preflight"
)

type findings = preflight.Findings

const defaultAPIPort = 6443

// RunHelper checks the machine and exits, if the program was started for that.
func RunHelper() {
	if os.Args[0] != preflight.HelperName {
		return
	}
	var options preflight.Options
	err := json.NewDecoder(os.Stdin).Decode(&options)
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(Machine(context.Background(), options))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, preflight.HelperName+":", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Machine runs every check that the machine's roles call for.
func Machine(ctx context.Context, options preflight.Options) findings {
	plan := planFor(options.Ranges)
	options.APIPort = cmp.Or(options.APIPort, defaultAPIPort)
	var all findings
	if options.Node {
		all = slices.Concat(kernel(plan), cgroupControllers(), programs(ctx, options.Runtime), ranges(plan))
	}
	return slices.Concat(all, disk(cmp.Or(options.DataDir, "/var/lib/coracle"), options.Node),
		firewalls(ctx, options, plan), ports(options, plan), surroundings(ctx, options.ServerAddress))
}

// planFor gives the node the first share of the pod range, which is as good as any for a trial.
func planFor(ranges []netip.Prefix) addressing.Plan {
	if len(ranges) != 2 {
		ranges = []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("10.96.0.0/16")}
	}
	return addressing.Plan{Cluster: ranges[0], Services: ranges[1], Pods: netip.PrefixFrom(ranges[0].Addr(), 24)}
}

// faultOf splits one of the agent's errors, which read "cause; cure".
func faultOf(level preflight.Level, check, message string) findings {
	cause, cure, _ := strings.Cut(message, "; ")
	return preflight.Fault(level, check, cause, cmp.Or(cure, "run it as root on a machine or VM, not in a container"))
}
