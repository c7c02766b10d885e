package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"coracle/internal/preflight"
	"coracle/internal/settings"
)

func checkCommand() *cobra.Command {
	var connect func() (rest.Interface, error)
	var machine bool
	local := settings.New()
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Test the cluster or this machine, and give the cure for each failure",
		Long: `Test the cluster of the current kubeconfig: each node's machine, clocks, the MTU, and pod,
Service and DNS traffic between all pairs of nodes. It needs no image, and leaves nothing behind.

With --machine or --server, or with no kubeconfig, test whether this machine can be a server or
a node. That needs root, and changes nothing.`,
		Example: "  coracle check\n  sudo coracle check --machine\n  sudo coracle check --server 192.168.56.10",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cluster, err := connect()
			subject, findings := "the cluster", preflight.Findings(nil)
			if machine || slices.ContainsFunc(machineSettings, local.Given) || errors.Is(err, errNoCluster) && runtime.GOOS == "linux" {
				subject = "this machine"
				findings, err = checkMachine(cmd.Context(), local)
			} else if err == nil {
				findings, err = checkCluster(cmd.Context(), cluster)
			}
			if err != nil {
				return fmt.Errorf("check %s: %w", subject, err)
			}
			findings.PrintAll(cmd.OutOrStdout())
			if failures := findings.Failures(); failures > 0 {
				return fmt.Errorf("%s failed %d of the checks", subject, failures)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "No check of %s failed.\n", subject)
			return nil
		},
	}
	connect = clusterFlags(cmd)
	cmd.Flags().BoolVar(&machine, "machine", false, "test this machine, not the cluster")
	local.Offer(cmd.Flags(), machineSettings...)
	return cmd
}

var machineSettings = []string{"server", "port", "pod-range", "service-range"}

// checkMachine takes a machine that is told of no server, or that has an address of its own set, for a server.
func checkMachine(ctx context.Context, s *settings.Settings) (preflight.Findings, error) {
	if err := s.Read(""); err != nil {
		return nil, err
	}
	if err := s.CheckRanges(); err != nil {
		return nil, err
	}
	options := s.CheckOptions(s.Server)
	options.Server, options.Node, options.Installed = s.Server == "" || s.Address.IsValid(), !s.NoNode, true
	return preflight.Machine(ctx, options), nil
}

func checkCluster(ctx context.Context, cluster rest.Interface) (findings preflight.Findings, err error) {
	body, err := bodyOf(cluster.Post().AbsPath(preflight.ClusterPath).Do(ctx))
	if _, answered := errors.AsType[*apierrors.StatusError](err); err != nil && !answered {
		return preflight.Fault(preflight.Failed, "server", err.Error(), "start the server, or run `sudo coracle check --machine` on it"), nil
	} else if apierrors.IsNotFound(err) {
		return nil, errors.New("its server is no Coracle, or one older than this command; choose another context, or upgrade it")
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal(body, &findings)
	return findings, err
}
