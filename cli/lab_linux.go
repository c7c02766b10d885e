package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"coracle/lab"
)

func labCommand() *cobra.Command {
	name := new(string)
	cmd := group("lab", "Run a cluster on this machine, and break it",
		labUpCommand(name), labDownCommand(name), labStatusCommand(name),
		labShellCommand(name), labLogsCommand(name), labKubeconfigCommand(name))
	cmd.AddCommand(labSwitchCommands(name)...)
	cmd.PersistentFlags().StringVar(name, "name", lab.DefaultName, "the lab's name")
	cmd.PersistentPreRunE = addSystemPath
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

func labKubeconfigCommand(name *string) *cobra.Command {
	cmd := &cobra.Command{Use: "kubeconfig", Short: "Print a kubeconfig with only the lab in it", Args: needs(0, 0)}
	return onLab(name, cmd, func(l *lab.Lab, _ []string) error {
		config, err := l.AdminKubeconfig()
		if err != nil {
			return err
		}
		return printKubeconfig(cmd, config)
	})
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
