package agent

import (
	"context"
	"os"

	"coracle/agent/teardown"
	"coracle/internal/settings"
)

// StopContainers undoes all that an agent leaves running, and keeps what is on its disk.
func StopContainers(ctx context.Context, config Config) error {
	if err := teardown.CheckRunDir(config.RunDir); err != nil && config.RunDir != settings.RunDir {
		return err
	}
	if _, err := os.Stat(config.DataDir); !os.IsNotExist(err) {
		lock, err := lockFolder(config.DataDir)
		if err != nil {
			return err
		}
		defer lock.Close()
	}
	return teardown.Node{DataDir: config.DataDir, RunDir: config.RunDir, VolumeRoot: config.volumeRoot()}.Remove(ctx)
}
