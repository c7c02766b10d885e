package cli

import (
	"errors"

	"github.com/spf13/cobra"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// chosenKubeconfig gives a command --kubeconfig and --context, and returns what they choose.
func chosenKubeconfig(cmd *cobra.Command) func() clientcmd.ClientConfig {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	cmd.Flags().StringVar(&rules.ExplicitPath, "kubeconfig", "", "the kubeconfig `file` to use")
	cmd.Flags().StringVar(&overrides.CurrentContext, "context", "", "the kubeconfig context to use")
	return func() clientcmd.ClientConfig {
		return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	}
}

// givenKubeconfigFlags returns the flags of chosenKubeconfig as the user gave them.
func givenKubeconfigFlags(cmd *cobra.Command) (given []string) {
	for _, name := range []string{"kubeconfig", "context"} {
		if flag := cmd.Flag(name); flag.Changed {
			given = append(given, "--"+name+"="+flag.Value.String())
		}
	}
	return given
}

var errNoCluster = errors.New("no cluster is configured; run `sudo coracle lab up`, or set KUBECONFIG; on a server, use sudo")

func restConfig(kubeconfig clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errNoCluster
	}
	return config, err
}

// kubeconfigFlags is chosenKubeconfig for a command that only connects.
func kubeconfigFlags(cmd *cobra.Command) (load func() (*rest.Config, error)) {
	chosen := chosenKubeconfig(cmd)
	return func() (*rest.Config, error) { return restConfig(chosen()) }
}

// clusterFlags is kubeconfigFlags for a command that calls the API's own paths.
func clusterFlags(cmd *cobra.Command) (connect func() (rest.Interface, error)) {
	load := kubeconfigFlags(cmd)
	return func() (rest.Interface, error) {
		config, err := load()
		if err != nil {
			return nil, err
		}
		return restClient(config)
	}
}

func restClient(config *rest.Config) (rest.Interface, error) {
	config.AcceptContentTypes = "application/json"
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return client.RESTClient(), nil
}

// onCluster makes a command that connects by clusterFlags, and then runs.
func onCluster(cmd *cobra.Command, run func(cluster rest.Interface, args []string) error) *cobra.Command {
	connect := clusterFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		cluster, err := connect()
		if err != nil {
			return err
		}
		return run(cluster, args)
	}
	return cmd
}

// bodyOf returns an answer's body, or the message of its refusal.
func bodyOf(answer rest.Result) ([]byte, error) {
	body, _ := answer.Raw()
	return body, answer.Error()
}
