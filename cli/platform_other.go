//go:build !linux

package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"coracle/cli/dashboard"
	"coracle/lab/chaos"
)

const examples = `  coracle kubectl create deployment web --image=nginx --replicas=3
  coracle chaos --kill-command 'vagrant halt -f {}' --start-command 'vagrant up {}'`

func startUp() {}

func labOf(*rest.Config) dashboard.Lab { return nil }

func platformCommands() []*cobra.Command { return nil }

func (f *chaosFlags) offerLab(*cobra.Command) {}

func (f *chaosFlags) labTarget() (*rest.Config, []chaos.Kind, error) {
	return nil, nil, errors.New("labs run only on Linux; give --kill-command and --start-command")
}
