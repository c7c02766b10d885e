package runtime

import (
	"sync/atomic"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"

	"coracle/internal/retry"
)

// run is a tracked run. Only Exit changes, under the runtime's lock.
type run struct {
	record
	// exited closes once Exit is set, and finished once only the record and the whole log are left.
	exited, finished chan struct{}
	// viewed says that a user has been shown some of its output.
	signalled, viewed atomic.Bool
}

func (r *Runtime) add(record record) *run {
	added := &run{record: record, exited: make(chan struct{}), finished: make(chan struct{})}
	if record.Exit != nil {
		close(added.exited)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs[record.ID] = added
	return added
}

func (r *Runtime) trackFinished(record record) { close(r.add(record).finished) }

// track lists a run, and sees it through its exit and clean-up.
func (r *Runtime) track(record record) {
	run := r.add(record)
	r.background(func() {
		if record.Exit == nil {
			// The wait breaks off whenever containerd restarts.
			wait := func() (err error) { record.Exit, err = r.awaitExit(&record); return err }
			if retry.Until(r.life, silent, "wait", wait) != nil {
				return
			}
			r.mu.Lock()
			run.Exit = record.Exit
			notify := r.onExit
			r.mu.Unlock()
			close(run.exited)
			notify(record.Container)
		}
		if r.finish(&record) == nil {
			close(run.finished)
		}
	})
}

func (r *Runtime) background(work func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() == nil {
		r.workers.Go(work)
	}
}

func (r *Runtime) awaitExit(record *record) (*Exit, error) {
	if record.uncertain {
		found, err := r.tasks.Get(r.life, &tasks.GetRequest{ContainerID: record.ID})
		if found.GetProcess().GetStatus() == task.Status_CREATED {
			_, err = r.tasks.Start(r.life, &tasks.StartRequest{ContainerID: record.ID})
		}
		if ignoreNotFound(err) != nil {
			return nil, err
		}
	}
	ended, err := r.tasks.Wait(r.life, &tasks.WaitRequest{ContainerID: record.ID})
	if isNotFound(err) {
		r.shim.doubt()
		return lostExit("the container was lost with its shim"), nil
	} else if err != nil {
		return nil, err
	}
	exit := &Exit{Code: int32(ended.ExitStatus), Reason: "Error", FinishedAt: ended.ExitedAt.AsTime()}
	if exit.Code == 0 {
		exit.Reason = "Completed"
	} else if record.Cgroup().OOMKilled() {
		exit.Reason = "OOMKilled"
	}
	return exit, nil
}

func lostExit(why string) *Exit {
	return &Exit{Code: 255, Reason: "Unknown", Message: why, FinishedAt: time.Now()}
}

// finish records an exit, and frees all that the run held.
func (r *Runtime) finish(record *record) error {
	unsaved := r.saveExit(record)
	if err := r.dismantleSurely(record.ID); err != nil {
		return err
	}
	// A container that was lost leaves its cgroup. What is busy now goes with the pod's.
	_ = record.Cgroup().Remove()
	if unsaved != nil {
		// If the disk was full, the run's own files may have been why.
		if err := r.saveExit(record); err != nil {
			r.log.Error("cannot record an exit", "pod", record.PodName, "container", record.Name, "error", err)
		}
	}
	return r.logOf(record.ID).AwaitEnd(r.life)
}

// dismantleSurely fails only when the runtime closes.
func (r *Runtime) dismantleSurely(id string) error {
	return retry.Until(r.life, r.log, "remove container "+id, func() error { return r.dismantle(r.life, id) })
}
