// Coracle-agent makes its machine a node of a cluster.
package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"

	"github.com/spf13/pflag"

	"coracle/agent"
	"coracle/agent/checkup"
	"coracle/agent/ingress"
	"coracle/agent/runtime"
	"coracle/internal/daemon"
	"coracle/internal/settings"
	"coracle/proto"
)

func main() {
	runtime.RunHelper()
	checkup.RunHelper()
	ingress.RunHelper()
	var config agent.Config
	machine := settings.New()
	machine.Offer(pflag.CommandLine, "name", "server")
	pflag.StringVar(&config.TokenFile, "token-file", settings.JoinTokenFile, "file with a join token, read until the node has joined")
	pflag.StringVar(&config.DataDir, "data-dir", settings.AgentDir, "folder for the node's key, images, logs and volumes")
	pflag.StringVar(&config.RunDir, "run-dir", settings.RunDir, "folder for what a reboot clears")
	file := pflag.String("config", "", "settings file (default "+settings.File+")")
	stopContainers := pflag.Bool("stop-containers", false, "with no agent running, kill all containers, remove their mounts and network, and exit")
	drain := pflag.Bool("drain", false, "tell the running agent that the machine is shutting down, wait until its pods have stopped, and exit")
	daemon.Main(func(ctx context.Context, log *slog.Logger) error {
		switch {
		case !filepath.IsAbs(config.DataDir) || !filepath.IsAbs(config.RunDir):
			return errors.New("give --data-dir and --run-dir as absolute paths")
		case *drain:
			return agent.Drain(ctx, config.RunDir)
		case *stopContainers:
			return agent.StopContainers(ctx, config)
		}
		if err := machine.Read(*file); err != nil {
			return err
		}
		server, err := machine.NodeServer()
		if err != nil {
			return err
		}
		config.Name, config.Registries = machine.Name, machine.Registries
		config.Server = net.JoinHostPort(server, strconv.Itoa(proto.GatewayPort))
		return agent.Run(ctx, log, config)
	})
}
