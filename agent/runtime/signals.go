package runtime

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"

	"coracle/internal/retry"
)

// settleTime lets a program that has just set a handler get as far as heeding it.
const settleTime = 50 * time.Millisecond

// askToStop sends a run its stop signal. The kernel drops a signal that the
// first process of a PID namespace has no handler for, and a container that has
// just started has none yet. It then gets the signal again once it has one.
func (r *Runtime) askToStop(ctx context.Context, run *run) error {
	found, err := r.tasks.Get(ctx, &tasks.GetRequest{ContainerID: run.ID})
	if err != nil {
		return ignoreNotFound(err)
	}
	deaf := func() error {
		if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", found.Process.Pid)); run.isLive() && drops(string(status), run.StopSignal) {
			return errors.New("no handler")
		}
		return nil
	}
	dropped := deaf() != nil
	if err := r.signal(ctx, run.ID, run.StopSignal); err != nil || !dropped {
		return err
	}
	r.background(func() {
		if retry.Until(r.life, silent, "signal", deaf) != nil {
			return
		}
		settling, cancel := context.WithTimeout(r.life, settleTime)
		defer cancel()
		if r.await(settling, run.exited) != nil {
			_ = r.signal(r.life, run.ID, run.StopSignal) // the kill follows in any case
		}
	})
	return nil
}

// drops reads a process's /proc/PID/status.
func drops(status string, signal syscall.Signal) bool {
	first, caught := false, false
	for line := range strings.Lines(status) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), ":"); key {
		case "Name":
			// A start returns just before runc, which catches every signal, becomes the program.
			if strings.Contains(value, "runc:[") {
				return true
			}
		case "NSpid":
			first = strings.HasSuffix(value, "\t1")
		case "SigCgt":
			mask, _ := strconv.ParseUint(strings.TrimSpace(value), 16, 64)
			caught = mask&(1<<(signal-1)) != 0
		}
	}
	return first && !caught
}
