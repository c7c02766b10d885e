package runtime

import (
	"context"
	"fmt"
	"time"
)

// Check says why no container could be started now, if containerd is the reason.
func (r *Runtime) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, err := r.client.Version(ctx); err != nil {
		return fmt.Errorf("containerd does not answer: %w", err)
	}
	return nil
}

// DataDir is the folder that holds the images, logs and writable layers.
func (r *Runtime) DataDir() string { return r.config.DataDir }
