package cli

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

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
	force := cmd.Flags().Bool("force", false, "reset a server that cannot give up its vote, though the others may lose their majority")
	return onMachine(cmd, func(ctx context.Context, m *machine.Machine, _ []string) error {
		if m.IsServer() && !*force {
			if err := leaveServers(ctx); err != nil {
				return fmt.Errorf("this server cannot give up its vote (%w); bring the other servers up, or give --force if the cluster is gone", err)
			}
		}
		return m.Reset(ctx, *deleteVolumes)
	})
}

// leaveServers gives up this server's vote, which the others would otherwise count as a failure.
// A server that knows of no other has nothing to give up, even if it is too broken to say so.
func leaveServers(ctx context.Context) error {
	s := settings.New()
	_ = s.Read("") // a machine with broken settings can be reset too
	self := ownServerAddress()
	heard, _ := os.ReadFile(settings.AgentDir + "/servers")
	others := slices.DeleteFunc(strings.Fields(s.Join+" "+string(heard)), func(address string) bool { return address == self })
	servers, err := firstList(ctx, append([]string{""}, others...))
	if err != nil && len(others) > 0 {
		return err
	}
	isSelf := func(line serverLine) bool { return line.Address == self }
	other := slices.IndexFunc(servers, func(line serverLine) bool { return !isSelf(line) && line.Reachable && line.Role != "joining" })
	if other < 0 || !slices.ContainsFunc(servers, isSelf) {
		return nil
	}
	cluster, err := ownCluster(servers[other].Address)
	if err != nil {
		return err
	}
	return removeServer(ctx, cluster, self)
}

// firstList returns the servers as the first of these that answers has them. An empty address is this machine's.
func firstList(ctx context.Context, addresses []string) (servers []serverLine, err error) {
	for _, address := range addresses {
		var cluster rest.Interface
		if cluster, err = ownCluster(address); err != nil {
			break
		}
		ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
		servers, err = listServers(ctx, cluster)
		if cancel(); err == nil {
			break
		}
	}
	return servers, err
}

// ownServerAddress is the one that this machine's server last ran with, or empty.
func ownServerAddress() string {
	if config, err := adminKubeconfig(""); err == nil {
		for _, cluster := range config.Clusters {
			if address, err := url.Parse(cluster.Server); err == nil {
				return address.Hostname()
			}
		}
	}
	return ""
}
