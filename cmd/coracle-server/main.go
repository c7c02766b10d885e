// Coracle-server runs a cluster's control plane.
package main

import (
	"context"
	"log/slog"
	"net/netip"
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
	port := pflag.Uint16("port", 6443, "port of the API")
	daemon.Main(func(ctx context.Context, log *slog.Logger) error {
		config.Address = netip.AddrPortFrom(address, *port)
		return controlplane.Run(ctx, log, config)
	})
}
