// Coracle-server runs a cluster's control plane.
package main

import (
	"context"
	"log/slog"
	"net/netip"
	"os"
	"time"

	"github.com/spf13/pflag"

	"coracle/controlplane"
	"coracle/internal/daemon"
)

func main() {
	var config controlplane.Config
	var address netip.Addr
	pflag.StringVar(&config.DataDir, "data-dir", "/var/lib/coracle/server", "folder for the store, the keys, join-token and admin.kubeconfig")
	pflag.TextVar(&address, "address", netip.MustParseAddr("127.0.0.1"), "address at which nodes and pods reach this server")
	pflag.TextVar(&config.ServiceRange, "service-range", netip.MustParsePrefix("10.96.0.0/16"), "addresses for Services")
	pflag.TextVar(&config.PodRange, "pod-range", netip.MustParsePrefix("10.244.0.0/16"), "addresses for pods")
	pflag.DurationVar(&config.LostAfter, "node-lost-after", 3*time.Second, "silence after which a node is NotReady; it leaves Services after half of it")
	pflag.StringVar(&config.Join, "join", "", "address of a server whose cluster this one joins; ignored once it has")
	pflag.StringVar(&config.TokenFile, "token-file", "/etc/coracle/server-token", "copy of that server's server-token file, for --join")
	backup := pflag.String("restore", "", "fill the empty data folder from this backup, and exit")
	port := pflag.Uint16("port", 6443, "port of the API")
	daemon.Main(func(ctx context.Context, log *slog.Logger) error {
		if *backup != "" {
			file, err := os.Open(*backup)
			if err != nil {
				return err
			}
			defer file.Close()
			return controlplane.Restore(ctx, log, config, file)
		}
		// A server dials only the other servers, and etcd would send that through a web proxy.
		os.Setenv("NO_PROXY", "*")
		config.Address = netip.AddrPortFrom(address, *port)
		return controlplane.Run(ctx, log, config)
	})
}
