package cli

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"coracle/internal/settings"
	"coracle/lab/host"
	"coracle/lab/kubeconfig"
)

const examples = `  sudo coracle lab up
  coracle kubectl create deployment web --image=nginx --replicas=3
  sudo coracle lab kill node2`

// startUp runs before any command.
func startUp() {
	host.BootIfAsked()
	// Under sudo, read the file that `lab up` wrote, not root's.
	clientcmd.RecommendedHomeFile = kubeconfig.UserFile()
	// On a server, root needs no kubeconfig of its own.
	if _, err := os.Stat(clientcmd.RecommendedHomeFile); os.IsNotExist(err) {
		if _, err := os.Stat(settings.AdminKubeconfig); err == nil {
			clientcmd.RecommendedHomeFile = settings.AdminKubeconfig
		}
	}
}

// platformCommands are those that run clusters, which only Linux does.
func platformCommands() []*cobra.Command {
	return []*cobra.Command{labCommand(), initCommand(), joinCommand(), resetCommand(), kubeconfigCommand()}
}

// addSystemPath mends a PATH that lacks the system's programs, as after a plain `su` or under cron.
func addSystemPath(*cobra.Command, []string) error {
	return os.Setenv("PATH", cmp.Or(os.Getenv("PATH"), "/bin")+":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
}
