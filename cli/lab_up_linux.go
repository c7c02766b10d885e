package cli

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"coracle/lab"
	"coracle/lab/kubeconfig"
)

func labUpCommand(name *string) *cobra.Command {
	var (
		options     lab.Options
		agentConfig string
		nameservers []string
	)
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Make a cluster on this machine",
		Long: `Make a cluster on this machine, with the hosts server1, node1, node2 and so on.
Returns when every node is Ready, with the lab as kubectl's current context.`,
		Args: needs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			options.Name, options.Binaries, options.Kubeconfig = *name, filepath.Dir(self), kubeconfig.UserFile()
			if agentConfig != "" {
				if options.AgentConfig, err = os.ReadFile(agentConfig); err != nil {
					return fmt.Errorf("--agent-config: %w", err)
				}
			}
			for _, text := range nameservers {
				server, err := netip.ParseAddr(text)
				if err != nil || !server.Is4() || server.IsLoopback() {
					return fmt.Errorf("--dns is %q; give an IPv4 address that is not loopback", text)
				}
				options.Nameservers = append(options.Nameservers, server)
			}
			return labUp(cmd, options)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&options.Nodes, "nodes", 3, "how many nodes")
	flags.IntVar(&options.Servers, "servers", 1, "how many servers: 1, or 3 or 5 to survive their failure")
	flags.TextVar(&options.Ranges.Hosts, "host-range", netip.MustParsePrefix("10.77.0.0/24"), "the `range` of the hosts' addresses")
	flags.TextVar(&options.Ranges.Pods, "pod-range", netip.MustParsePrefix("10.244.0.0/16"), "the `range` of the pods' addresses")
	flags.TextVar(&options.Ranges.Services, "service-range", netip.MustParsePrefix("10.96.0.0/16"), "the `range` of the Services' addresses")
	flags.DurationVar(&options.LostAfter, "node-lost-after", 0, "the silence after which a node is NotReady, which scales all failure timers (default 3s)")
	flags.StringVar(&agentConfig, "agent-config", "", "a `file` to be every node's /etc/coracle/coracle.yaml")
	flags.StringSliceVar(&nameservers, "dns", nil, "the `address` of a name server for outside names (default: this machine's)")
	return cmd
}

func labUp(cmd *cobra.Command, options lab.Options) error {
	ctx, stop := interruptible(cmd)
	defer stop()
	began := time.Now()
	options.Progress = func(step string) {
		fmt.Fprintf(cmd.ErrOrStderr(), "%5.1fs  %s\n", time.Since(began).Seconds(), step)
	}
	l, err := lab.Up(ctx, options)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Lab %q is up. kubectl now uses its context, %s, in %s.\n", l.Name, l.Kubeconfig.Context, l.Kubeconfig.File)
	return nil
}
