package cli

import (
	"encoding/json"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

const serversPath = "/coracle/v1/servers"

func serverCommand() *cobra.Command {
	return group("server", "List and remove the cluster's servers", serverListCommand(), serverRemoveCommand())
}

func serverListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "Show the servers, and which of them is active", Args: needs(0, 0)}
	connect := clusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := connect()
		if err != nil {
			return err
		}
		body, err := bodyOf(cluster.Get().AbsPath(serversPath).Do(cmd.Context()))
		var servers []struct {
			Address, Role string
			Reachable     bool
		}
		if err == nil {
			err = json.Unmarshal(body, &servers)
		}
		if err != nil {
			return fmt.Errorf("list the servers: %w", err)
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
		fmt.Fprintln(table, "ADDRESS\tROLE\tREACHABLE")
		for _, server := range servers {
			fmt.Fprintf(table, "%s\t%s\t%s\n", server.Address, server.Role, map[bool]string{true: "yes", false: "no"}[server.Reachable])
		}
		return table.Flush()
	}
	return cmd
}

func serverRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove ADDRESS",
		Short: "Take a server out of the cluster for good",
		Long: `Take a server out of the cluster for good. It is refused if the rest would have no live majority.
To replace a dead server, remove it first and then join the new one.`,
		Args: needs(1, 1),
	}
	connect := clusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cluster, err := connect()
		if err != nil {
			return err
		}
		if err := cluster.Delete().AbsPath(serversPath).Suffix(args[0]).Do(cmd.Context()).Error(); err != nil {
			return fmt.Errorf("remove server %s: %w", args[0], err)
		}
		fmt.Fprintln(cmd.OutOrStdout(), "removed server", args[0])
		return nil
	}
	return cmd
}
