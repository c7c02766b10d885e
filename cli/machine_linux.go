package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"coracle/cli/machine"
	"coracle/internal/settings"
)

// onMachine makes a command that works on this machine for as long as its --timeout allows.
func onMachine(cmd *cobra.Command, run func(ctx context.Context, m *machine.Machine, args []string) error) *cobra.Command {
	timeout := cmd.Flags().Duration("timeout", 5*time.Minute, "how long to wait")
	cmd.PreRunE = addSystemPath
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout <= 0 {
			return errors.New("--timeout must be above zero")
		}
		ctx, stop := interruptible(cmd)
		defer stop()
		ctx, cancel := context.WithTimeout(ctx, *timeout)
		defer cancel()
		m, err := machine.Open(ctx, cmd.OutOrStdout())
		if err == nil {
			defer m.Close()
			err = run(ctx, m, args)
		}
		if err != nil {
			return fmt.Errorf("%s: %s", cmd.Name(), strings.ReplaceAll(err.Error(), "\n", "; "))
		}
		return nil
	}
	return cmd
}

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Start a cluster on this machine",
		Long: `Make this machine a cluster's first server, and a node of it, under systemd. It returns when the node
is Ready, and prints the line with which other machines join. It is safe to run again.

The flags are kept in ` + settings.File + `. The address is by default that of the
private network on a Vagrant VM, and that of the default route elsewhere.`,
		Args: needs(0, 0),
	}
	s := settings.New()
	s.Offer(cmd.Flags(), "address", "name", "no-node", "port", "pod-range", "service-range", "node-lost-after")
	return onMachine(cmd, func(ctx context.Context, m *machine.Machine, _ []string) error {
		if err := s.Read(""); err != nil {
			return err
		}
		token, err := m.Init(ctx, s, newNodeToken)
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), initAdvice, defaultTokenLife.Hours(), s.Address, token)
		}
		return err
	})
}

const initAdvice = `
Use the cluster here with ` + "`sudo coracle kubectl`" + `. For another machine, ` + "`sudo coracle kubeconfig`" + ` prints a kubeconfig.
To add a node in the next %.0f hours, run this on it:

  sudo coracle join %s --token %s
`

func newNodeToken(ctx context.Context) (token string, err error) {
	cluster, err := ownCluster("")
	if err != nil {
		return "", err
	}
	err = acrossTakeover(ctx, func(ctx context.Context) (err error) {
		token, err = createToken(ctx, cluster, "node", defaultTokenLife, "printed by coracle init")
		return err
	})
	return token, err
}

func joinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "join ADDRESS --token TOKEN",
		Short: "Add this machine to a cluster",
		Long: `Make this machine a node of the cluster that has a server at ADDRESS, under systemd. It returns when
the node is Ready. It is safe to run again. A machine that has joined needs no token, so
` + "`coracle join ADDRESS`" + ` tells it a server's new address.

With --server and a server token, the machine becomes a server too.`,
		Args: needs(1, 1),
	}
	s := settings.New()
	s.Offer(cmd.Flags(), "address", "name", "no-node")
	token := cmd.Flags().String("token", "", "a `token` from coracle init or coracle token create")
	tokenFile := cmd.Flags().String("token-file", "", "read the token from this `file`")
	asServer := cmd.Flags().Bool("server", false, "make this machine a server too")
	cmd.MarkFlagsMutuallyExclusive("token", "token-file")
	return onMachine(cmd, func(ctx context.Context, m *machine.Machine, args []string) error {
		if *tokenFile != "" {
			text, err := os.ReadFile(*tokenFile)
			if err != nil {
				return err
			}
			*token = string(text)
		}
		if args[0] == "" || strings.ContainsAny(args[0], ":/ ") {
			return fmt.Errorf("%q is not an IPv4 address or a host name; give the server's, with no port", args[0])
		}
		if err := s.Read(""); err != nil {
			return err
		}
		if *asServer {
			return m.JoinAsServer(ctx, s, args[0], *token)
		}
		return m.Join(ctx, s, args[0], *token)
	})
}
