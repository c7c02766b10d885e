package cli

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"coracle/cli/machine"
	"coracle/internal/settings"
)

func resetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset",
		Short: "Take this machine out of its cluster",
		Long: `Drain this machine, stop its containers, and remove its identity, images, logs, network and rules.
On a cluster's only server, that ends the cluster. The volumes' data stays, and so do the
package and the lines that you wrote in the settings file.`,
		Args: needs(0, 0),
	}
	deleteVolumes := cmd.Flags().Bool("delete-volumes", false, "also delete the data of this machine's volumes")
	return onMachine(cmd, func(ctx context.Context, m *machine.Machine, _ []string) error {
		if m.IsServer() {
			if err := leaveServers(ctx); err != nil {
				fmt.Fprintf(cmd.ErrOrStderr(), "If the cluster has other servers, take this one off their list with `coracle server remove`: %v\n", err)
			}
		}
		return m.Reset(ctx, *deleteVolumes)
	})
}

// leaveServers gives up this server's vote, which the others would otherwise count as a failure.
func leaveServers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	s := settings.New()
	if err := s.Read(""); err != nil {
		return err
	}
	cluster, err := ownCluster("")
	if err != nil {
		return err
	}
	servers, err := listServers(ctx, cluster)
	other := slices.IndexFunc(servers, func(line serverLine) bool { return line.Address != s.Address.String() && line.Reachable })
	if err != nil || other < 0 {
		return err
	}
	if cluster, err = ownCluster(net.JoinHostPort(servers[other].Address, strconv.Itoa(int(s.Port)))); err != nil {
		return err
	}
	return removeServer(ctx, cluster, s.Address.String())
}
