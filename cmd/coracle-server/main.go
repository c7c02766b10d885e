// Coracle-server runs a cluster's control plane.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	"coracle/controlplane"
)

func main() {
	var config controlplane.Config
	var address netip.Addr
	flag.StringVar(&config.DataDir, "data-dir", "/var/lib/coracle/server", "folder for the store, the keys and admin.kubeconfig")
	flag.TextVar(&address, "address", netip.MustParseAddr("127.0.0.1"), "address at which nodes and pods reach this server")
	flag.TextVar(&config.ServiceRange, "service-range", netip.MustParsePrefix("10.96.0.0/16"), "addresses for Services")
	flag.TextVar(&config.PodRange, "pod-range", netip.MustParsePrefix("10.244.0.0/16"), "addresses for pods")
	port := pflag.Uint16("port", 6443, "port of the API")
	pflag.CommandLine.AddGoFlagSet(flag.CommandLine)
	pflag.Parse()
	config.Address = netip.AddrPortFrom(address, *port)

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if err := controlplane.Run(ctx, slog.New(slog.NewTextHandler(os.Stderr, nil)), config); err != nil {
		fmt.Fprintln(os.Stderr, "coracle-server:", err)
		os.Exit(1)
	}
}
