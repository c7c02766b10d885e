package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"coracle/internal/settings"
)

func kubeconfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "On a server, print a kubeconfig for another machine",
		Long:  "On a server, print a kubeconfig that has every right on the cluster. It needs no other file.",
		Example: `  vagrant ssh server1 -c 'sudo coracle kubeconfig' >kubeconfig
  sudo coracle kubeconfig --address localhost:16443`,
		Args: needs(0, 0),
	}
	address := cmd.Flags().String("address", "", "reach the server at this `host[:port]`, such as a forwarded port or a DNS name")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := adminKubeconfig(*address)
		if err != nil {
			return err
		}
		return printKubeconfig(cmd, config)
	}
	return cmd
}

func printKubeconfig(cmd *cobra.Command, config *api.Config) error {
	text, err := clientcmd.Write(*config)
	if err == nil {
		_, err = cmd.OutOrStdout().Write(text)
	}
	return err
}

// adminKubeconfig returns the kubeconfig of this machine's server, led to another address if one is given.
func adminKubeconfig(address string) (*api.Config, error) {
	config, err := clientcmd.LoadFromFile(settings.AdminKubeconfig)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, errors.New("the server's kubeconfig is only for root; run this with sudo")
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("this machine is not a server; run this on one, or use `coracle lab kubeconfig` for a lab")
	case err != nil || address == "":
		return config, err
	}
	given, err := url.Parse("https://" + address)
	if err != nil || given.Host != address || given.Hostname() == "" {
		return nil, fmt.Errorf("--address %q is not a host, with or without a port; write it like localhost:16443", address)
	}
	for _, cluster := range config.Clusters {
		own, err := url.Parse(cluster.Server)
		if err != nil {
			return nil, err
		}
		if given.Port() == "" {
			given.Host += ":" + own.Port()
		}
		// Every server's certificate has this name.
		cluster.Server, cluster.TLSServerName = given.String(), "kubernetes"
	}
	return config, nil
}

// ownCluster connects to the cluster of this machine's server, whatever the user's kubeconfig says.
func ownCluster(address string) (rest.Interface, error) {
	file, err := adminKubeconfig(address)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.Proxy = noProxy
	return restClient(config)
}

func noProxy(*http.Request) (*url.URL, error) { return nil, nil }
