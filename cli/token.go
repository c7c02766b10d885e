package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"coracle/internal/jointoken"
)

const (
	tokensPath       = "/coracle/v1/tokens"
	defaultTokenLife = 24 * time.Hour
)

func tokenCommand() *cobra.Command {
	return group("token", "Make, list and revoke the tokens with which machines join", tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand())
}

func tokenCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create", Short: "Print a new token, with which any number of machines can join until it expires", Args: needs(0, 0),
		Example: "  coracle token create --ttl 1h",
	}
	forServer := cmd.Flags().Bool("server", false, "admit servers too, which are given every key of the cluster")
	life := cmd.Flags().Duration("ttl", defaultTokenLife, "how long it works; 0 is until it is revoked")
	description := cmd.Flags().String("description", "", "a note for the list")
	return onCluster(cmd, func(cluster rest.Interface, _ []string) error {
		token, err := createToken(cmd.Context(), cluster, map[bool]string{false: "node", true: "server"}[*forServer], *life, *description)
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), token)
		}
		return err
	})
}

// createToken takes "node" or "server" as the role.
func createToken(ctx context.Context, cluster rest.Interface, role string, life time.Duration, description string) (string, error) {
	asked, _ := json.Marshal(map[string]any{"role": role, "life": life, "description": description}) // plain data always encodes
	token, err := bodyOf(cluster.Post().AbsPath(tokensPath).Body(asked).Do(ctx))
	if err != nil {
		return "", fmt.Errorf("create a token: %w", err)
	}
	return string(token), nil
}

func tokenListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "Show the tokens that work, without their secrets", Args: needs(0, 0)}
	return onCluster(cmd, func(cluster rest.Interface, _ []string) error {
		var tokens []struct {
			ID, Role, Description string
			Expires               time.Time
		}
		body, err := bodyOf(cluster.Get().AbsPath(tokensPath).Do(cmd.Context()))
		if err == nil {
			err = json.Unmarshal(body, &tokens)
		}
		if err != nil {
			return fmt.Errorf("list the tokens: %w", err)
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
		fmt.Fprintln(table, "ID\tADMITS\tEXPIRES\tDESCRIPTION")
		for _, token := range tokens {
			expires := "never"
			if !token.Expires.IsZero() {
				expires = token.Expires.UTC().Format(time.RFC3339)
			}
			fmt.Fprintf(table, "%s\t%ss\t%s\t%s\n", token.ID, token.Role, expires, cmp.Or(token.Description, "-"))
		}
		return table.Flush()
	})
}

func tokenRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke ID|TOKEN...", Short: "End tokens; the machines that have joined with them stay", Args: needs(1, -1)}
	return onCluster(cmd, func(cluster rest.Interface, ids []string) error {
		for _, id := range ids {
			if token, err := jointoken.Parse(id); err == nil {
				id = jointoken.ID(token.Secret)
			}
			if err := cluster.Delete().AbsPath(tokensPath).Param("id", id).Do(cmd.Context()).Error(); err != nil {
				return fmt.Errorf("revoke token %q: %w", id, err)
			}
			fmt.Fprintln(cmd.OutOrStdout(), "revoked token", id)
		}
		return nil
	})
}
