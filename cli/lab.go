package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"coracle/lab"
)

func labCommand() *cobra.Command {
	name := new(string)
	cmd := group("lab", "Run a cluster on this machine, and break it",
		labUpCommand(name), labDownCommand(name), labStatusCommand(name),
		labKillCommand(name), labStartCommand(name), labShellCommand(name), labLogsCommand(name), labKubeconfigCommand(name))
	cmd.PersistentFlags().StringVar(name, "name", lab.DefaultName, "the lab's name")
	cmd.PersistentPreRunE = func(*cobra.Command, []string) error {
		// After a plain `su`, or under cron, PATH lacks the system's programs.
		return os.Setenv("PATH", cmp.Or(os.Getenv("PATH"), "/bin")+":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	}
	return cmd
}

// onLab makes cmd run with the named lab, and complete the names of its hosts.
func onLab(name *string, cmd *cobra.Command, run func(l *lab.Lab, args []string) error) *cobra.Command {
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		l, err := lab.Open(*name)
		if err != nil {
			return err
		}
		return run(l, args)
	}
	cmd.ValidArgsFunction = func(*cobra.Command, []string, string) (hosts []string, _ cobra.ShellCompDirective) {
		if l, err := lab.Open(*name); err == nil {
			for _, h := range l.Hosts {
				hosts = append(hosts, h.Name)
			}
		}
		return hosts, cobra.ShellCompDirectiveNoFileComp
	}
	return cmd
}

func labDownCommand(name *string) *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "Remove the lab, with all its data",
		Args:  needs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := lab.Down(*name)
			if errors.Is(err, lab.ErrNoLab) {
				fmt.Fprintf(cmd.OutOrStdout(), "Nothing to remove: %v.\n", err)
				return nil
			} else if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Lab %q is removed.\n", *name)
			}
			return err
		},
	}
}

func labStatusCommand(name *string) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "List the lab's hosts", Args: needs(0, 0)}
	return onLab(name, cmd, func(l *lab.Lab, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		ready, err := l.ReadyNodes(ctx)
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
		fmt.Fprintln(table, "HOST\tPOWER\tSTATUS\tADDRESS\tPODS\tRESTARTS")
		for _, h := range l.Hosts {
			status, pods, restarts := "NotReady", "-", "-"
			if h.Process.Running() {
				restarts = strconv.Itoa(h.Process.Exits())
			}
			if h.Role == lab.Node && err != nil {
				status = "Unknown"
			} else if ready[h.Name] || h.Role == lab.Server && err == nil {
				status = "Ready"
			}
			if h.PodRange.IsValid() {
				pods = h.PodRange.String()
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", h.Name, power(h), status, h.Address, pods, restarts)
		}
		return table.Flush()
	})
}

func labKubeconfigCommand(name *string) *cobra.Command {
	cmd := &cobra.Command{Use: "kubeconfig", Short: "Print a kubeconfig with only the lab in it", Args: needs(0, 0)}
	return onLab(name, cmd, func(l *lab.Lab, _ []string) error {
		text, err := os.ReadFile(l.AdminKubeconfig())
		if err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
		return err
	})
}

func labKillCommand(name *string) *cobra.Command {
	cmd := &cobra.Command{Use: "kill HOST...", Short: "Cut the power of hosts", Args: needs(1, -1)}
	return onLab(name, cmd, func(l *lab.Lab, hosts []string) error {
		return reportPower(cmd, l, hosts, l.Kill(hosts))
	})
}

func labStartCommand(name *string) *cobra.Command {
	cmd := &cobra.Command{Use: "start [HOST...]", Short: "Power hosts on again, with their disks (default: all)"}
	return onLab(name, cmd, func(l *lab.Lab, hosts []string) error {
		return reportPower(cmd, l, hosts, l.Start(hosts))
	})
}

// reportPower prints the power of the named hosts, or of all, unless switching them failed.
func reportPower(cmd *cobra.Command, l *lab.Lab, names []string, err error) error {
	if err != nil {
		return err
	}
	hosts, err := l.Select(names)
	for _, h := range hosts {
		fmt.Fprintln(cmd.OutOrStdout(), h.Name, "is", power(h))
	}
	return err
}

func power(h *lab.Host) string {
	if h.Process.Running() {
		return "on"
	}
	return "off"
}

func labShellCommand(name *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "shell HOST [-- COMMAND...]",
		Short:   "Open a shell, or run a command, on a host",
		Example: "  sudo coracle lab shell node1 -- ip route",
		Args:    needs(1, -1),
	}
	return onLab(name, cmd, func(l *lab.Lab, args []string) error {
		h, err := l.Host(args[0])
		if err != nil {
			return err
		}
		if !h.Process.Running() {
			return fmt.Errorf("host %s is off; %s powers it on", h.Name, l.Hint("start", h.Name))
		}
		command := args[1:]
		if len(command) == 0 {
			command = []string{"bash"}
		}
		return become(h.Process.EnterCommand(command))
	})
}

func labLogsCommand(name *string) *cobra.Command {
	cmd := &cobra.Command{Use: "logs [HOST...]", Short: "Print what hosts have logged (default: all)"}
	follow := cmd.Flags().BoolP("follow", "f", false, "keep printing new lines")
	last := cmd.Flags().Int("tail", -1, "print only the last `n` lines; -1 prints all")
	return onLab(name, cmd, func(l *lab.Lab, names []string) error {
		command := []string{"tail", "--lines=+1"}
		if *last >= 0 {
			command[1] = fmt.Sprint("--lines=", *last)
		}
		if *follow {
			command = append(command, "--follow")
		}
		hosts, err := l.Select(names)
		if err != nil {
			return err
		}
		for _, h := range hosts {
			command = append(command, l.LogFile(h))
		}
		return become(command)
	})
}

// become replaces this process, so that the terminal, signals and the exit status are the command's.
func become(command []string) error {
	program, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, command, os.Environ())
}
