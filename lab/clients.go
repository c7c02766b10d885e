package lab

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"coracle/internal/nodeready"
)

// serverFile is one of those that a server writes.
func (l *Lab) serverFile(server *Host, name string) string {
	return filepath.Join(l.dataDir(server), "server", name)
}

// AdminKubeconfig gives full access to the lab's cluster, through whichever server is alive.
func (l *Lab) AdminKubeconfig() (*api.Config, error) {
	config, err := clientcmd.LoadFromFile(l.serverFile(l.firstServer(), adminKubeconfig))
	if err != nil || !l.apiAlias().IsValid() {
		return config, err
	}
	for _, cluster := range config.Clusters {
		cluster.Server, cluster.TLSServerName = apiURL(l.apiAlias()), apiName
	}
	return config, nil
}

func apiURL(address netip.Addr) string {
	return "https://" + netip.AddrPortFrom(address, apiPort).String()
}

// ClientConfig is AdminKubeconfig for client-go.
func (l *Lab) ClientConfig() (*rest.Config, error) {
	admin, err := l.AdminKubeconfig()
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*admin, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return config, nil
}

func (l *Lab) nodeClient(server *Host) (coreclient.NodeInterface, error) {
	config, err := l.ClientConfig()
	if err != nil {
		return nil, err
	}
	config.Host = apiURL(server.Address)
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return client.Nodes(), nil
}

// Readiness says, by name, whether each server answers and each node is Ready.
// If no server answers, it has no nodes.
func (l *Lab) Readiness(ctx context.Context) map[string]bool {
	var mutex sync.Mutex
	readiness := map[string]bool{}
	_ = each(l.WithRole(Server), func(server *Host) error {
		nodes, err := l.listNodes(ctx, server)
		mutex.Lock()
		defer mutex.Unlock()
		readiness[server.Name] = err == nil
		for _, node := range nodes {
			readiness[node.Name] = nodeready.Is(&node)
		}
		return nil
	})
	return readiness
}

func (l *Lab) listNodes(ctx context.Context, server *Host) ([]corev1.Node, error) {
	if !server.Process.Running() || server.Paused {
		return nil, errors.New("the server is not running")
	}
	client, err := l.nodeClient(server)
	if err != nil {
		return nil, err
	}
	nodes, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return nodes.Items, nil
}
