// Package cli holds the commands of the coracle program. They parse, call and
// print; the work is done by the packages lab and machine, or by the API.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"coracle/internal/version"
)

// errAlreadyTold fails a command whose output says why.
var errAlreadyTold = errors.New("already told")

// Main runs the command in os.Args and returns its exit status.
func Main() int {
	startUp()
	if args, ok := kubectlArguments(os.Args); ok {
		return runKubectl(args)
	}
	klog.SetLogger(logr.Discard()) // the commands tell of what matters in their own words
	if err := rootCommand().ExecuteContext(context.Background()); err != nil {
		if !errors.Is(err, errAlreadyTold) {
			fmt.Fprintln(os.Stderr, "coracle:", err)
		}
		return 1
	}
	return 0
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "coracle",
		Short:         "Coracle runs Kubernetes workloads on a handful of machines",
		Example:       examples,
		Version:       version.Coracle,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(platformCommands()...)
	root.AddCommand(whyCommand(), dashboardCommand(), chaosCommand(), checkCommand(), imageCommand(), serverCommand(), tokenCommand(), backupCommand(), restoreCommand(), kubectlCommand(), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "coracle %s (%s, %s/%s)\n", version.Coracle, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	})
	return root
}

// group is a command that only holds others. Unlike cobra's own, it fails on an unknown one.
func group(name, summary string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: summary, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

// interruptible is for a command that must tidy up when it is told to stop, or loses its
// terminal or its reader. Signals stay caught until stop, so a second ^C cannot cut that short.
func interruptible(cmd *cobra.Command) (ctx context.Context, stop func()) {
	// SIGPIPE only has to be caught: a write to a dead host's socket raises it too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

// needs refuses too few or too many arguments by showing the right form. A most of -1 is no limit.
func needs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}
