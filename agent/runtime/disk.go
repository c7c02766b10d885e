package runtime

import (
	"context"
	"slices"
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
	// A twentieth of a large disk is no reason to take a finished Job's output.
	discardLogsBelowBytes = 1 << 30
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
	critical := r.freeShare() < trimLogsBelow
	inUse := map[string]bool{}
	for _, container := range containers {
		if critical {
			// This comes first, since containerd needs some room even to delete.
			logs.Trim(r.dataDir(container.ID), 1)
		}
		// A finished pod may stay for ever, and has no more use for its image.
		inUse[container.ImageID] = inUse[container.ImageID] || container.Exit == nil || container.AwaitsRestart()
	}
	removed, err := r.Images.RemoveUnused(ctx, inUse, now.Add(-imageGracePeriod), func() bool { return r.freeShare() >= removeImagesUntil })
	if discarded := r.discardEndedLogs(); len(removed) > 0 || discarded > 0 || err != nil {
		r.log.Warn("the disk is filling up", "removed images", removed, "removed logs", discarded, "error", err)
	}
}

// discardEndedLogs is the last resort. It takes the logs of ended runs, the oldest first.
func (r *Runtime) discardEndedLogs() (discarded int) {
	ended := r.list(func(run *run) bool {
		select {
		case <-run.finished:
			return true
		default:
			return false
		}
	})
	slices.SortFunc(ended, func(a, b Container) int { return a.Exit.FinishedAt.Compare(b.Exit.FinishedAt) })
	for _, container := range ended {
		if share, bytes := r.free(); share >= trimLogsBelow || bytes >= discardLogsBelowBytes {
			break
		}
		if logs.Discard(r.dataDir(container.ID), container.Exit.FinishedAt) {
			discarded++
		}
	}
	return discarded
}

func (r *Runtime) freeShare() float64 {
	share, _ := r.free()
	return share
}

// free returns the share of the disk's blocks or inodes that is left, whichever is less, and the bytes.
func (r *Runtime) free() (share float64, bytes int64) {
	var disk unix.Statfs_t
	if unix.Statfs(r.config.DataDir, &disk) != nil {
		return 1, 0
	}
	// As in df, the blocks that are reserved count for neither side.
	share = float64(disk.Bavail) / float64(disk.Blocks-disk.Bfree+disk.Bavail)
	if disk.Files > 0 { // btrfs has no fixed number
		share = min(share, float64(disk.Ffree)/float64(disk.Files))
	}
	return share, int64(disk.Bavail) * disk.Bsize
}
