package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"coracle/cli/why"
)

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [KIND/NAME]",
		Short: "Say what is wrong, its root cause, and the command that would fix it",
		Long: `Follow an object down to its pods, nodes, volumes and logs, and say what is wrong with it.
With no argument, list whatever is unhealthy, one line for each cause. It changes nothing.

The exit status is 0 if nothing is wrong, and 1 if something is or there is no answer.`,
		Example: "  coracle why\n  coracle why deploy/web\n  coracle why -A -o json",
		Args:    needs(0, 2),
	}
	namespace := cmd.Flags().StringP("namespace", "n", "", "look in this namespace (default: the context's)")
	everywhere := cmd.Flags().BoolP("all-namespaces", "A", false, "look in every namespace")
	output := cmd.Flags().StringP("output", "o", "", "print `json`")
	chosen := chosenKubeconfig(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *output != "" && *output != "json" {
			return fmt.Errorf("there is no output format %q; use -o json, or none", *output)
		}
		cluster, own, err := connectWhy(cmd, chosen())
		if err != nil {
			return err
		}
		scope := cmp.Or(*namespace, own)
		if *everywhere {
			scope = ""
		}
		answer, err := cluster.Ask(cmd.Context(), scope, strings.Join(args, "/"))
		switch out := cmd.OutOrStdout(); {
		case err != nil:
			return err
		case *output == "json":
			encoder := json.NewEncoder(out)
			encoder.SetIndent("", "  ")
			encoder.SetEscapeHTML(false)
			err = encoder.Encode(answer)
		case len(args) > 0:
			answer.Explain(out)
		default:
			if answer.List(out, *everywhere); len(answer.Findings) > 0 {
				answer.Gaps(cmd.ErrOrStderr())
				fmt.Fprintln(cmd.ErrOrStderr(), "For the details and the fix of each, run `coracle why KIND/NAME`.")
			}
		}
		if err == nil && len(answer.Findings) > 0 {
			return errAlreadyTold
		}
		return err
	}
	return cmd
}

func connectWhy(cmd *cobra.Command, kubeconfig clientcmd.ClientConfig) (cluster *why.Cluster, namespace string, err error) {
	config, err := restConfig(kubeconfig)
	if err != nil {
		return nil, "", err
	}
	if cluster, err = why.Connect(config); err != nil {
		return nil, "", err
	}
	cluster.Flags = givenKubeconfigFlags(cmd)
	namespace, _, err = kubeconfig.Namespace()
	return cluster, namespace, err
}
