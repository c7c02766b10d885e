// Command scale measures real servers under simulated agents, at a small size and at ten
// times that. Run it from the repository's root, as root, in an empty network namespace.
//
//	scale [--servers 1] [--nodes 100,1000] [--inspect] [--profiles FOLDER]
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/pflag"

	"coracle/internal/must"
)

var (
	serverCount = pflag.Int("servers", 1, "how many servers")
	sizes       = pflag.IntSlice("nodes", []int{100, 1000}, "how many nodes, in each run")
	replicas    = pflag.Int32("pods-per-node", 30, "how many pods")
	inspect     = pflag.Bool("inspect", false, "time `coracle why` and the dashboard, and lose no nodes")
	profiles    = pflag.String("profiles", "", "keep the profiles of the active server and the agents in this folder")
)

type figure struct {
	name  string
	value float64
}

func main() {
	log.SetFlags(log.Ltime)
	pflag.Parse()
	debug.SetGCPercent(200) // the agents should take as little of the servers' cores as they can
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var runs [][]figure
	for _, nodes := range *sizes {
		runs = append(runs, measure(ctx, nodes))
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for i, first := range runs[0] {
		fmt.Fprint(table, first.name)
		for _, run := range runs {
			fmt.Fprintf(table, "\t%.4g", run[i].value)
		}
		if first.value > 0 {
			fmt.Fprintf(table, "\t%.1fx", runs[len(runs)-1][i].value/first.value)
		}
		fmt.Fprintln(table)
	}
	must.Do(table.Flush())
}
