package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
)

func imageCommand() *cobra.Command {
	return group("image", "Manage the images on the cluster's nodes", imageImportCommand())
}

func imageImportCommand() *cobra.Command {
	var connect func() (rest.Interface, error)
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
			result, err := importImages(cmd.Context(), connect, archive)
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
	connect = clusterFlags(cmd)
	return cmd
}

type imported struct {
	Images []string `json:"images"`
	Nodes  []string `json:"nodes"`
}

func importImages(ctx context.Context, connect func() (rest.Interface, error), archive io.Reader) (result imported, err error) {
	cluster, err := connect()
	if err != nil {
		return result, err
	}
	body, err := bodyOf(cluster.Post().AbsPath("/coracle/v1/images").SetHeader("Content-Type", "application/x-tar").Body(archive).Do(ctx))
	if err == nil {
		err = json.Unmarshal(body, &result)
	}
	return result, err
}
