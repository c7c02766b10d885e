// Coracle-server runs a cluster's control plane.
package main

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"os"

	"github.com/spf13/pflag"

	"coracle/controlplane"
	"coracle/controlplane/heappace"
	"coracle/internal/daemon"
	"coracle/internal/settings"
)

func main() {
	var config controlplane.Config
	machine := settings.New()
	machine.Offer(pflag.CommandLine, "address", "port", "pod-range", "service-range", "node-lost-after", "join")
	pflag.StringVar(&config.DataDir, "data-dir", settings.ServerDir, "folder for the store, the keys, join-token and admin.kubeconfig")
	pflag.StringVar(&config.TokenFile, "token-file", settings.ServerTokenFile, "file with a server token, for --join")
	file := pflag.String("config", "", "settings file (default "+settings.File+")")
	backup := pflag.String("restore", "", "fill the empty data folder from this backup, and exit")
	daemon.Main(func(ctx context.Context, log *slog.Logger) error {
		if *backup != "" {
			return restore(ctx, log, config, *backup)
		}
		if err := machine.Read(*file); err != nil {
			return err
		}
		machine.Address = cmp.Or(machine.Address, netip.MustParseAddr("127.0.0.1"))
		if err := machine.CheckServer(); err != nil {
			return err
		}
		config.Address, config.Join = netip.AddrPortFrom(machine.Address, machine.Port), machine.Join
		config.PodRange, config.ServiceRange, config.LostAfter = machine.PodRange, machine.ServiceRange, machine.NodeLostAfter
		// A server dials only the other servers, and etcd would send that through a web proxy.
		os.Setenv("NO_PROXY", "*")
		heappace.Start()
		return controlplane.Run(ctx, log, config)
	})
}

func restore(ctx context.Context, log *slog.Logger, config controlplane.Config, path string) error {
	backup, err := os.Open(path)
	if err != nil {
		return err
	}
	defer backup.Close()
	return controlplane.Restore(ctx, log, config, backup)
}
