package pods

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/agent/pods/lifecycle"
)

// Kubernetes' limits on termination messages.
const (
	maxMessage       = 4096
	maxPodMessages   = 12 << 10
	maxLogLines      = 80
	maxLogBytes      = 2048
	logTailsPatience = 2 * time.Second
)

func (w *worker) messageFile(container string, attempt int32) string {
	return filepath.Join(w.dir, fmt.Sprintf("message.%s.%d", container, attempt))
}

// terminationMessage returns a run's last words. Not finding them is no reason to hold up its status.
func (w *worker) terminationMessage(ctx context.Context, run *lifecycle.Run) string {
	limit := min(maxMessage, maxPodMessages/len(w.state.Containers))
	message := fileTail(w.messageFile(run.Name, run.Attempt), limit)
	if message == "" && run.Exit.Code != 0 && w.state.Container(run.Name).Spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
		ctx, cancel := context.WithTimeout(ctx, logTailsPatience)
		defer cancel()
		message, _ = w.runtime.LogTail(ctx, run.ID, maxLogLines, min(limit, maxLogBytes))
	}
	return strings.ToValidUTF8(message, "\uFFFD")
}

func fileTail(path string, limit int) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	_, _ = file.Seek(-int64(limit), io.SeekEnd) // fails, and stays at the start, in a shorter file
	tail, _ := io.ReadAll(io.LimitReader(file, int64(limit)))
	return string(tail)
}

// prune removes a container's oldest run.
func (w *worker) prune(c *lifecycle.Container) job {
	run := c.Runs[0].Container
	return func(ctx context.Context, record func(func())) error {
		if err := os.Remove(w.messageFile(run.Name, run.Attempt)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := w.runtime.Remove(ctx, run.ID); err != nil {
			return err
		}
		record(func() { c.Runs = c.Runs[1:] })
		return nil
	}
}
