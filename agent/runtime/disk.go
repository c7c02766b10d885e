package runtime

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"coracle/agent/logs"
)

const (
	// The kernel has no event for a disk that fills.
	diskCheckPeriod = 30 * time.Second
	// An image that was just pulled is about to be used.
	imageGracePeriod = 2 * time.Minute

	// Shares of the disk that are free.
	removeImagesBelow, removeImagesUntil = 0.15, 0.20
	trimLogsBelow                        = 0.05
)

func (r *Runtime) watchDisk(ctx context.Context) {
	ticker := time.NewTicker(diskCheckPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			r.FreeDisk(ctx, now)
		}
	}
}

// FreeDisk removes unused images and old logs if the disk is nearly full. Run calls it regularly.
func (r *Runtime) FreeDisk(ctx context.Context, now time.Time) {
	if r.freeShare() >= removeImagesBelow {
		return
	}
	containers := r.list(func(*run) bool { return true })
	if r.freeShare() < trimLogsBelow {
		// This comes first, since containerd needs some room even to delete.
		for _, container := range containers {
			logs.Trim(r.dataDir(container.ID), 1)
		}
	}
	inUse := map[string]bool{}
	for _, container := range containers {
		inUse[container.ImageID] = true
	}
	removed, err := r.Images.RemoveUnused(ctx, inUse, now.Add(-imageGracePeriod), func() bool { return r.freeShare() >= removeImagesUntil })
	if len(removed) > 0 || err != nil {
		r.log.Warn("the disk is filling up", "removed images", removed, "error", err)
	}
}

func (r *Runtime) freeShare() float64 {
	var disk unix.Statfs_t
	if unix.Statfs(r.config.DataDir, &disk) != nil {
		return 1
	}
	// As in df, the blocks that are reserved count for neither side.
	return float64(disk.Bavail) / float64(disk.Blocks-disk.Bfree+disk.Bavail)
}
