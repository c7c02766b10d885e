package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"coracle/lab/chaos"
)

// chaosFlags is a run as the user asked for it.
type chaosFlags struct {
	chaos.Options
	lab, namespace            string
	kinds, hosts              []string
	killCommand, startCommand string
	reportFile                string
	loadKubeconfig            func() (*rest.Config, error)
	json, dryRun              bool
}

func chaosCommand() *cobra.Command {
	var f chaosFlags
	cmd := &cobra.Command{
		Use:   "chaos",
		Short: "Break a lab again and again, and measure what your workloads lose",
		Long: `Run a seeded series of faults against a lab while calling its Services, and report
the failed requests and the time to heal of each. All that is broken is mended, also on ^C.

The faults are kill-node, pause-node, cut-node, kill-server, pause-server, cut-server,
kill-agent, kill-containerd and kill-pod. With --kill-command and --start-command, the
cluster is kubectl's current one, and the faults are kill-node and kill-pod.`,
		Example: `  sudo coracle chaos
  sudo coracle chaos --seed 7 --kinds kill-node,kill-pod --max-heal 5s --json
  coracle chaos --kill-command 'vagrant halt -f {}' --start-command 'vagrant up {}'`,
		Args: needs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("seed") {
				f.Seed = rand.Uint64N(1e6)
			}
			if err := f.validate(cmd); err != nil {
				return err
			}
			if !cmd.Flags().Changed("max-heal") {
				f.Budget.Heal = chaos.NoLimit
			}
			if !cmd.Flags().Changed("max-failed") {
				f.Budget.Failed = chaos.NoLimit
			}
			return f.run(cmd)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.namespace, "namespace", "n", "", "watch, call and kill pods only in this namespace (default: all)")
	flags.Uint64Var(&f.Seed, "seed", 0, "repeat the series that this seed gave (default: a new one)")
	flags.IntVar(&f.Faults, "faults", 9, "how many faults")
	flags.DurationVar(&f.Duration, "duration", 0, "go on for this long, instead of a number of faults")
	flags.StringSliceVar(&f.kinds, "kinds", nil, "only these faults")
	flags.StringSliceVar(&f.hosts, "hosts", nil, "only these hosts")
	flags.DurationVar(&f.Hold, "hold", 10*time.Second, "how long a host stays off, paused or cut")
	flags.DurationVar(&f.Calm, "calm", 4*time.Second, "how long all must be well before the next fault")
	flags.DurationVar(&f.Patience, "patience", 2*time.Minute, "give up if all is not well this long after a fault is mended")
	flags.IntVar(&f.Rate, "rate", 20, "requests a second to each Service")
	flags.IntVar(&f.Budget.Failed, "max-failed", 0, "fail if a fault costs more requests than this")
	flags.DurationVar(&f.Budget.Heal, "max-heal", 0, "fail if a fault takes longer than this to heal")
	flags.StringVar(&f.killCommand, "kill-command", "", "a shell command that switches off the node {}")
	flags.StringVar(&f.startCommand, "start-command", "", "a shell command that switches on the node {}")
	flags.BoolVar(&f.json, "json", false, "print the report as JSON, and the timeline to standard error")
	flags.StringVar(&f.reportFile, "report", "", "also write the timeline to this HTML `file`")
	flags.BoolVar(&f.dryRun, "dry-run", false, "only list the faults")
	f.loadKubeconfig = kubeconfigFlags(cmd)
	for _, pair := range [][]string{{"faults", "duration"}, {"dry-run", "duration"}, {"dry-run", "json"}, {"dry-run", "report"}} {
		cmd.MarkFlagsMutuallyExclusive(pair...)
	}
	f.offerLab(cmd)
	return cmd
}

func (f *chaosFlags) validate(cmd *cobra.Command) error {
	const maxRate = 200
	switch {
	case f.killCommand == "" && (cmd.Flags().Changed("context") || cmd.Flags().Changed("kubeconfig")):
		return errors.New("--context and --kubeconfig go with --kill-command; a lab is chosen with --name")
	case f.Budget.Heal < 0 || f.Budget.Failed < 0:
		return errors.New("a budget cannot be negative; leave it out for no limit")
	case f.Faults < 1 || cmd.Flags().Changed("duration") && f.Duration <= 0:
		return errors.New("--faults and --duration must be above zero")
	case f.Hold < 0 || f.Patience <= 0:
		return errors.New("--hold must not be negative, and --patience must be above zero")
	case f.Calm < chaos.MinCalm:
		return fmt.Errorf("--calm is %s; it takes %s to know that no request is failing", f.Calm, chaos.MinCalm)
	case f.Rate < 1 || f.Rate > maxRate:
		return fmt.Errorf("--rate is %d; give 1 to %d", f.Rate, maxRate)
	case (strings.TrimSpace(f.killCommand) == "") != (strings.TrimSpace(f.startCommand) == ""):
		return errors.New("give both --kill-command and --start-command")
	}
	return nil
}

// connect finds the cluster, and the faults that can be done to it.
func (f *chaosFlags) connect(cmd *cobra.Command, config *rest.Config, kinds []chaos.Kind) (*chaos.Cluster, error) {
	cluster, err := chaos.Connect(config, f.namespace)
	if err != nil {
		return nil, err
	}
	nodes, killPod, err := cluster.Survey(cmd.Context())
	if err != nil {
		return nil, err
	}
	if f.ViaNodes = f.killCommand != ""; f.ViaNodes {
		kinds = append(kinds, chaos.CommandKind(nodes, f.killCommand, f.startCommand))
	}
	f.Kinds, err = chaos.Select(append(kinds, killPod), f.kinds, f.hosts)
	return cluster, err
}

// target never takes a lab's cluster from the current context, which may be another.
func (f *chaosFlags) target() (*rest.Config, []chaos.Kind, error) {
	if f.killCommand != "" {
		config, err := f.loadKubeconfig()
		return config, nil, err
	}
	return f.labTarget()
}

func (f *chaosFlags) run(cmd *cobra.Command) error {
	config, kinds, err := f.target()
	if err != nil {
		return err
	}
	cluster, err := f.connect(cmd, config, kinds)
	if err != nil {
		return err
	}
	if f.dryRun {
		f.list(cmd)
		return nil
	}
	writeReport, err := f.record(cmd.Context(), config)
	if err != nil {
		return err
	}
	ctx, stop := interruptible(cmd)
	defer stop()
	if f.Timeline = cmd.OutOrStdout(); f.json {
		f.Timeline = cmd.ErrOrStderr()
	}
	report := chaos.Run(ctx, cluster, f.Options)
	if err := errors.Join(writeReport(report), f.print(cmd, report)); err != nil {
		return err
	}
	if report.Interrupted {
		report.Problems = append(report.Problems, "interrupted")
	}
	if len(report.Problems) > 0 {
		return errors.New(strings.Join(report.Problems, "\n  "))
	}
	return nil
}

func (f *chaosFlags) list(cmd *cobra.Command) {
	left := f.Faults
	for fault := range chaos.Schedule(f.Seed, f.Kinds) {
		fmt.Fprintln(cmd.OutOrStdout(), fault)
		if left--; left == 0 {
			break
		}
	}
	fmt.Fprintf(cmd.OutOrStdout(), "--seed %d runs these.\n", f.Seed)
}

func (f *chaosFlags) print(cmd *cobra.Command, report chaos.Report) error {
	out := cmd.OutOrStdout()
	if f.json {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(report)
	}
	if len(report.Faults) == 0 {
		return nil
	}
	fmt.Fprintln(out)
	defer fmt.Fprintf(out, "\n--seed %d repeats these faults.\n", f.Seed)
	return report.WriteTable(out)
}
