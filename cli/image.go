package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

func imageCommand() *cobra.Command {
	return group("image", "Manage the images on the cluster's nodes", imageImportCommand())
}

func imageImportCommand() *cobra.Command {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Copy a `docker save` or OCI archive to every node",
		Long: `Copy a "docker save" or OCI archive to every node, also to those that join later.
A FILE of - is standard input.`,
		Example: "  docker save my-app:1 | coracle image import -",
		Args:    needs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			archive := cmd.InOrStdin()
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				archive = file
			}
			result, err := importImages(cmd.Context(), clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides), archive)
			if err != nil {
				return fmt.Errorf("import %s: %w", args[0], err)
			}
			for _, image := range result.Images {
				fmt.Fprintln(cmd.OutOrStdout(), "imported", image)
			}
			if len(result.Nodes) > 0 {
				fmt.Fprintln(cmd.OutOrStdout(), "on", strings.Join(result.Nodes, ", "))
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&rules.ExplicitPath, "kubeconfig", "", "the kubeconfig `file` to use")
	cmd.Flags().StringVar(&overrides.CurrentContext, "context", "", "the kubeconfig context to use")
	return cmd
}

type imported struct {
	Images []string `json:"images"`
	Nodes  []string `json:"nodes"`
}

func importImages(ctx context.Context, cluster clientcmd.ClientConfig, archive io.Reader) (result imported, err error) {
	config, err := cluster.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return result, errors.New("no cluster is configured; run `sudo coracle lab up`, or set KUBECONFIG")
	} else if err != nil {
		return result, err
	}
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return result, err
	}
	answer := client.RESTClient().Post().AbsPath("/coracle/v1/images").
		SetHeader("Content-Type", "application/x-tar").SetHeader("Accept", "application/json").Body(archive).Do(ctx)
	if err := answer.Error(); err != nil {
		return result, err
	}
	body, _ := answer.Raw()
	err = json.Unmarshal(body, &result)
	return result, err
}
