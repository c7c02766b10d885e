package runtime

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"coracle/agent/logs"
)

// replayPeriod is how long after a start the first viewer also gets what was printed before it attached.
const replayPeriod = 10 * time.Second

// PrintLog writes a run's log to out. For a run that has ended, that is all that it printed.
func (r *Runtime) PrintLog(ctx context.Context, id string, options logs.Options, out io.Writer) error {
	run := r.find(id)
	if run == nil {
		return errors.New("the container has been removed, and its log with it")
	}
	run.viewed.Store(true)
	if !run.isLive() {
		if err := r.logOf(id).AwaitEnd(ctx); err != nil {
			return err
		}
	}
	return r.logOf(id).Print(ctx, options, out)
}

// LogTail returns the end of a run's log, within both limits.
func (r *Runtime) LogTail(ctx context.Context, id string, lines, bytes int) (string, error) {
	tail := tailWriter{limit: bytes}
	err := r.PrintLog(ctx, id, logs.Options{TailLines: new(int64(lines))}, &tail)
	return string(tail.kept), err
}

type tailWriter struct {
	limit int
	kept  []byte
}

func (w *tailWriter) Write(data []byte) (int, error) {
	w.kept = append(w.kept, data...)
	w.kept = w.kept[max(0, len(w.kept)-w.limit):]
	return len(data), nil
}

// Attach connects streams to a container's main process, until that ends or ctx
// does. The end of Stdin detaches too, unless the container has stdinOnce: then
// it is the end of the container's input.
func (r *Runtime) Attach(ctx context.Context, id string, streams Streams) error {
	run := r.find(id)
	// `kubectl run -i` attaches just after the start, when a quick command has already printed.
	fromStart := run != nil && time.Since(run.StartedAt) < replayPeriod && !run.viewed.Swap(true)
	if !fromStart && !run.isLive() {
		return errNotRunning
	}
	attachment, detach := context.WithCancel(ctx)
	defer detach()
	main := process{tasks: r.tasks, container: id}
	input := func() {
		if run.TTY {
			main.setSize(attachment, streams.Size)
			go main.resize(attachment, streams.Resizes)
		}
		if streams.Stdin == nil || !run.Stdin {
			return
		}
		feed(attachment, r.runDir(id), streams.Stdin)
		if !run.isLive() {
			return // the output ends by itself
		}
		if run.StdinOnce && !run.TTY {
			main.closeStdin(ctx)
		} else {
			detach()
		}
	}
	err := r.logOf(id).Relay(attachment, fromStart, cmp.Or(streams.Stdout, io.Discard), cmp.Or(streams.Stderr, io.Discard), func() { go input() })
	if attachment.Err() != nil {
		return ctx.Err()
	}
	return err
}
