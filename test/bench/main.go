// Command bench gives Kubernetes and then Coracle the same work, and prints
// their figures side by side. Run it from the repository's root, as root.
//
//	bench [-only kubernetes|coracle] [CASE...]
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"coracle/internal/must"
)

// figure is one measurement. Lower is better.
type figure struct {
	Name  string
	Value float64
}

// never is the value of a time that had not come when the wait for it ended.
const never = -1

func (f figure) String() string {
	if f.Value == never {
		return "never"
	}
	return fmt.Sprintf("%.3f", f.Value)
}

type benchCase struct {
	name    string
	measure func(*cluster) []figure
}

// Each round has new clusters, because its last case may leave a mess.
var rounds = [][]benchCase{
	{{"idle", idle}, {"pod", pod}, {"scale", scale}, {"statefulset", statefulSet}, {"rollout", rollout}, {"job", job}, {"api", api}, {"schedule", schedule}},
	{{"variety", variety}, {"exec", execCase}, {"logs", logs}, {"cp", cp}, {"port-forward", portForward}, {"apply", apply}, {"helm", helm},
		{"images", images}, {"watchers", watchers}, {"restart", restart}},
	{{"dns", dnsCase}, {"service", serviceTraffic}, {"policies", policies}, {"endpoints", endpointChange}},
	{{"kill", kill}},
}

var (
	only   = flag.String("only", "", "measure only this system: kubernetes or coracle")
	driver = flag.String("driver", "", "with -inside, the `script` that runs the cluster")
	inside = flag.String("inside", "", "measure the cluster of $KUBECONFIG, leaving out the processes in these network `namespaces`")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	chosen := choose(flag.Args())
	if *inside != "" {
		measure(slices.Concat(chosen...))
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, round := range chosen {
		if *only == "" {
			compare(must.Get(runOn(ctx, "kubernetes", round)), must.Get(runOn(ctx, "coracle", round)))
			continue
		}
		for _, f := range must.Get(runOn(ctx, *only, round)) {
			fmt.Printf("%-40s %s\n", f.Name, f)
		}
	}
}

func namesOf(cases []benchCase) (names []string) {
	for _, c := range cases {
		names = append(names, c.name)
	}
	return names
}

func choose(names []string) (chosen [][]benchCase) {
	known := namesOf(slices.Concat(rounds...))
	for _, name := range names {
		if !slices.Contains(known, name) {
			log.Fatalf("there is no case %q; there are %s", name, strings.Join(known, ", "))
		}
	}
	for _, round := range rounds {
		if round = slices.DeleteFunc(round, func(c benchCase) bool { return len(names) > 0 && !slices.Contains(names, c.name) }); len(round) > 0 {
			chosen = append(chosen, round)
		}
	}
	return chosen
}

// runOn brings a system up, and runs this program again beside its API server.
func runOn(ctx context.Context, system string, round []benchCase) (figures []figure, err error) {
	script := "test/peer/" + system + ".sh"
	driver := func(ctx context.Context, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, script, args...)
		cmd.Stderr = os.Stderr
		return cmd
	}
	log.Printf("Measuring %s", system)
	bystanders, began := networkNamespaces(), time.Now()
	defer func() { err = errors.Join(err, driver(context.Background(), "down").Run()) }()
	if err := driver(ctx, "up").Run(); err != nil {
		return nil, fmt.Errorf("start %s: %w", system, err)
	}
	up := figure{"cluster up with images, s", time.Since(began).Seconds()}
	output, err := driver(ctx, append([]string{"run", must.Get(os.Executable()), "-driver", script, "-inside", bystanders}, namesOf(round)...)...).Output()
	if err != nil {
		return nil, fmt.Errorf("measure %s: %w", system, err)
	}
	err = json.Unmarshal(output, &figures)
	return append([]figure{up}, figures...), err
}

func measure(chosen []benchCase) {
	c := connect()
	defer os.RemoveAll(c.scratch)
	var figures []figure
	for _, one := range chosen {
		measured := one.measure(c)
		for _, f := range measured {
			log.Printf("  %s: %s", f.Name, f)
		}
		figures = append(figures, measured...)
	}
	must.Do(json.NewEncoder(os.Stdout).Encode(figures))
}

func compare(kubernetes, coracle []figure) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "LOWER IS BETTER\tKUBERNETES\tCORACLE\tRATIO")
	for i, theirs := range kubernetes {
		ratio := "-"
		if coracle[i].Value > 0 && theirs.Value != never {
			ratio = fmt.Sprintf("%.1fx", theirs.Value/coracle[i].Value)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", theirs.Name, theirs, coracle[i], ratio)
	}
	must.Do(table.Flush())
}
