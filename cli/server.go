package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"coracle/internal/retry"
)

const serversPath = "/coracle/v1/servers"

func serverCommand() *cobra.Command {
	return group("server", "List and remove the cluster's servers", serverListCommand(), serverRemoveCommand())
}

func serverListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "Show the servers, and which of them is active", Args: needs(0, 0)}
	return onCluster(cmd, func(cluster rest.Interface, _ []string) error {
		servers, err := listServers(cmd.Context(), cluster)
		if err != nil {
			return fmt.Errorf("list the servers: %w", err)
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
		fmt.Fprintln(table, "ADDRESS\tROLE\tREACHABLE")
		for _, server := range servers {
			fmt.Fprintf(table, "%s\t%s\t%s\n", server.Address, server.Role, map[bool]string{true: "yes", false: "no"}[server.Reachable])
		}
		return table.Flush()
	})
}

func serverRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove ADDRESS",
		Short: "Take a server out of the cluster for good",
		Long: `Take a server out of the cluster for good. It is refused if the rest would have no live majority.
To replace a dead server, remove it first and then join the new one.`,
		Args: needs(1, 1),
	}
	return onCluster(cmd, func(cluster rest.Interface, args []string) error {
		if err := removeServer(cmd.Context(), cluster, args[0]); err != nil {
			return fmt.Errorf("remove server %s: %w", args[0], err)
		}
		fmt.Fprintln(cmd.OutOrStdout(), "removed server", args[0])
		return nil
	})
}

type serverLine struct {
	Address, Role string
	Reachable     bool
}

func listServers(ctx context.Context, cluster rest.Interface) (servers []serverLine, err error) {
	body, err := bodyOf(cluster.Get().AbsPath(serversPath).Do(ctx))
	if err == nil {
		err = json.Unmarshal(body, &servers)
	}
	return servers, err
}

func removeServer(ctx context.Context, cluster rest.Interface, address string) error {
	remove := func(ctx context.Context) error { return cluster.Delete().AbsPath(serversPath, address).Do(ctx).Error() }
	if _, err := listServers(ctx, cluster); err != nil {
		return err
	}
	if err := remove(ctx); err == nil || isRefusal(err) {
		return err
	}
	return acrossTakeover(ctx, func(ctx context.Context) error {
		servers, err := listServers(ctx, cluster)
		if err != nil || !slices.ContainsFunc(servers, func(s serverLine) bool { return s.Address == address }) {
			return err
		}
		return remove(ctx)
	})
}

// acrossTakeover repeats a request while the cluster changes its active server, which closes every connection.
func acrossTakeover(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return retry.Until(ctx, slog.New(slog.DiscardHandler), "finish", func() error {
		err := try(ctx)
		if isRefusal(err) {
			return retry.Refusal(err)
		}
		return err
	})
}

func isRefusal(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && status.Status().Code < http.StatusInternalServerError
}
