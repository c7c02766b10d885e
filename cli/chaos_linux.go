package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"coracle/lab"
	"coracle/lab/chaos"
)

func (f *chaosFlags) offerLab(cmd *cobra.Command) {
	cmd.PreRunE = addSystemPath
	cmd.Flags().StringVar(&f.lab, "name", lab.DefaultName, "the lab's name")
	cmd.MarkFlagsMutuallyExclusive("name", "kill-command")
}

func (f *chaosFlags) labTarget() (*rest.Config, []chaos.Kind, error) {
	l, err := lab.Open(f.lab)
	if err != nil {
		return nil, nil, err
	}
	kinds, err := chaos.LabKinds(l)
	if err != nil {
		return nil, nil, err
	}
	config, err := l.ClientConfig()
	return config, kinds, err
}
