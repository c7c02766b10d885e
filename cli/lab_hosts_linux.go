package cli

import (
	"context"
	"fmt"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"coracle/lab"
)

// labSwitchCommands are the faults, which need hosts to be named, and their cures, which do not.
func labSwitchCommands(name *string) []*cobra.Command {
	var commands []*cobra.Command
	for _, verb := range []struct {
		use, summary string
		leastHosts   int
		do           func(*lab.Lab, []string) error
	}{
		{"kill HOST...", "Cut the power of hosts", 1, (*lab.Lab).Kill},
		{"start [HOST...]", "Power hosts on again, with their disks (default: all)", 0, (*lab.Lab).Start},
		{"pause HOST...", "Freeze hosts, like suspended virtual machines", 1, (*lab.Lab).Pause},
		{"resume [HOST...]", "Thaw paused hosts (default: all)", 0, (*lab.Lab).Resume},
		{"cut HOST...", "Part these hosts from the rest; they still reach each other and this machine", 1, (*lab.Lab).Cut},
		{"heal [HOST...]", "Rejoin hosts that were cut off (default: all)", 0, (*lab.Lab).Heal},
	} {
		cmd := &cobra.Command{Use: verb.use, Short: verb.summary, Args: needs(verb.leastHosts, -1)}
		commands = append(commands, onLab(name, cmd, func(l *lab.Lab, names []string) error {
			if err := verb.do(l, names); err != nil {
				return err
			}
			hosts, err := l.Select(names)
			for _, h := range hosts {
				fmt.Fprintln(cmd.OutOrStdout(), h.Name, "is", h.State())
			}
			return err
		}))
	}
	return commands
}

func labStatusCommand(name *string) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "List the lab's hosts", Args: needs(0, 0)}
	return onLab(name, cmd, func(l *lab.Lab, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		readiness := l.Readiness(ctx)
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
		fmt.Fprintln(table, "HOST\tSTATE\tSTATUS\tADDRESS\tPODS\tRESTARTS")
		for _, h := range l.Hosts {
			status, pods, restarts := "NotReady", "-", "-"
			if ready, known := readiness[h.Name]; !known {
				status = "Unknown"
			} else if ready {
				status = "Ready"
			}
			if h.PodRange.IsValid() {
				pods = h.PodRange.String()
			}
			if h.Process.Running() {
				restarts = strconv.Itoa(h.Process.Exits())
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", h.Name, h.State(), status, h.Address, pods, restarts)
		}
		return table.Flush()
	})
}
