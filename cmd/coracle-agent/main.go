// Coracle-agent makes its machine a node of a cluster.
package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"coracle/agent"
	"coracle/agent/checkup"
	"coracle/agent/runtime"
	"coracle/internal/daemon"
	"coracle/proto"
)

func main() {
	runtime.RunHelper()
	checkup.RunHelper()
	var config agent.Config
	hostname, _ := os.Hostname() // the server refuses an empty name, and says to give --name
	pflag.StringVar(&config.Name, "name", strings.ToLower(hostname), "name of this node")
	pflag.StringVar(&config.TokenFile, "token-file", "/etc/coracle/join-token", "copy of the server's join-token file, read until the node has joined")
	pflag.StringVar(&config.DataDir, "data-dir", "/var/lib/coracle/agent", "folder for the node's key, images, logs and volumes")
	pflag.StringVar(&config.RunDir, "run-dir", "/run/coracle", "folder for what a reboot clears")
	server := pflag.String("server", "", "address or host name of the server")
	settings := pflag.String("config", agent.DefaultSettingsFile, "settings file")
	daemon.Main(func(ctx context.Context, log *slog.Logger) (err error) {
		if *server == "" || strings.ContainsAny(*server, ":/") {
			return errors.New("give the server's IPv4 address or host name with --server, with no port")
		}
		if !filepath.IsAbs(config.DataDir) || !filepath.IsAbs(config.RunDir) {
			return errors.New("give --data-dir and --run-dir as absolute paths")
		}
		config.Server = net.JoinHostPort(*server, strconv.Itoa(proto.GatewayPort))
		if config.Settings, err = agent.ReadSettings(*settings); err != nil {
			return err
		}
		return agent.Run(ctx, log, config)
	})
}
