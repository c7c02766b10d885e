package controlplane

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"time"

	"coracle/controlplane/archives"
)

const domain = "cluster.local"

// Config holds the server's settings, which package settings has checked.
type Config struct {
	DataDir string
	// Address is where nodes and pods reach this server's API.
	Address                netip.AddrPort
	ServiceRange, PodRange netip.Prefix
	// LostAfter is the silence after which a node is NotReady.
	LostAfter time.Duration
	// Join, if set, is the host of a server whose cluster this one joins with the token in TokenFile.
	Join, TokenFile string
}

// shared describes the settings that all of a cluster's servers must have in common.
func (c Config) shared() string {
	return fmt.Sprintf("--port %d %s --node-lost-after %s", c.Address.Port(), c.ranges(), c.LostAfter)
}

func (c Config) ranges() string {
	return fmt.Sprintf("--pod-range %s --service-range %s", c.PodRange, c.ServiceRange)
}

func (c Config) archives() archives.Folder {
	return archives.Folder(filepath.Join(c.DataDir, "archives"))
}
