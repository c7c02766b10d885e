package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/grpc/status"
)

const (
	commandOutputBytes = 10 << 10
	// execPrefix begins a command's ID, which names its folder in the container's run folder.
	execPrefix = "exec-"
)

// Size is that of a terminal, in characters.
type Size struct{ Width, Height uint32 }

// Streams connects a client to a process. Any stream may be nil. A read of Stdin
// may outlast the call, so the caller must end it afterwards.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	TTY            bool
	// Size is the terminal's at first, if known, and Resizes brings its changes.
	Size    Size
	Resizes <-chan Size
}

var errNotRunning = errors.New("the container is not running")

// RunCommand runs a probe's or hook's command in a container, and returns the
// first 10 KiB of its output. When ctx ends it kills the command and returns ctx's error.
func (r *Runtime) RunCommand(ctx context.Context, id string, command []string) (output []byte, exitCode int32, err error) {
	var head headWriter
	exitCode, err = r.Exec(ctx, id, command, Streams{Stdout: &head, Stderr: &head})
	return head.kept, exitCode, err
}

type headWriter struct {
	mu   sync.Mutex
	kept []byte
}

func (w *headWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.kept = append(w.kept, data[:min(len(data), commandOutputBytes-len(w.kept))]...)
	return len(data), nil
}

// Exec runs a command in a container, as its main process runs, and returns
// after its last output. When ctx ends it kills the command.
func (r *Runtime) Exec(ctx context.Context, id string, command []string, streams Streams) (exitCode int32, err error) {
	if !r.find(id).isLive() {
		return 0, errNotRunning
	}
	if len(command) == 0 {
		return 0, errors.New("no command given")
	}
	p := process{tasks: r.tasks, container: id, exec: execPrefix + newID()}
	dir := filepath.Join(r.runDir(id), p.exec)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	pipes, err := makePipes(dir, streams.Stdin != nil)
	if err != nil {
		return 0, err
	}
	defer pipes.close()
	if err := r.startExec(ctx, p, command, streams, pipes); err != nil {
		p.delete(ctx)
		return 0, cmp.Or(ctx.Err(), errors.New(strings.TrimSuffix(status.Convert(err).Message(), ": unknown")))
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var outputs sync.WaitGroup
	outputs.Go(func() { drain(streams.Stdout, pipes.stdout) })
	outputs.Go(func() { drain(streams.Stderr, pipes.stderr) })
	if streams.TTY {
		// crun 1.8 ignores the spec's size for a command.
		p.setSize(ctx, streams.Size)
		go p.resize(ctx, streams.Resizes)
	}
	if streams.Stdin != nil {
		go func() {
			feed(ctx, dir, streams.Stdin)
			p.closeStdin(ctx)
		}()
	}
	ended, err := r.tasks.Wait(ctx, &tasks.WaitRequest{ContainerID: id, ExecID: p.exec})
	if err != nil {
		pipes.close()
		outputs.Wait()
		// Children of the command may hold its pipes, which makes this slow.
		r.background(func() { p.kill(r.life) })
		return 0, cmp.Or(ctx.Err(), fmt.Errorf("lost touch with the command: %w", err))
	}
	pipes.widen()
	p.delete(ctx)
	defer context.AfterFunc(ctx, pipes.close)()
	outputs.Wait()
	return int32(ended.ExitStatus), nil
}

func (r *Runtime) startExec(ctx context.Context, p process, command []string, streams Streams, pipes *pipes) error {
	spec, err := r.processOf(ctx, p.container)
	if err != nil {
		return err
	}
	spec.Args, spec.Terminal = command, streams.TTY
	if streams.TTY && !slices.ContainsFunc(spec.Env, func(pair string) bool { return strings.HasPrefix(pair, "TERM=") }) {
		spec.Env = append(spec.Env, "TERM=xterm")
	}
	if streams.TTY && streams.Size != (Size{}) {
		spec.ConsoleSize = &specs.Box{Width: uint(streams.Size.Width), Height: uint(streams.Size.Height)}
	}
	request := &tasks.ExecProcessRequest{ContainerID: p.container, ExecID: p.exec, Terminal: streams.TTY}
	request.Stdin, request.Stdout, request.Stderr = pipes.paths()
	if request.Spec, err = typeurl.MarshalAnyToProto(spec); err != nil {
		return err
	}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	if _, err := r.tasks.Exec(ctx, request); err != nil {
		return err
	}
	_, err = r.tasks.Start(ctx, &tasks.StartRequest{ContainerID: p.container, ExecID: p.exec})
	return err
}

// killStrayCommands ends the commands whose clients went with an earlier agent.
func (r *Runtime) killStrayCommands() {
	dirs, _ := filepath.Glob(r.runDir("*/" + execPrefix + "*"))
	for _, dir := range dirs {
		r.background(func() {
			process{tasks: r.tasks, container: filepath.Base(filepath.Dir(dir)), exec: filepath.Base(dir)}.kill(r.life)
			os.RemoveAll(dir)
		})
	}
}

// drain reads to the end even when to fails, so that the process never blocks.
func drain(to io.Writer, from io.Reader) {
	if to != nil {
		_, _ = io.Copy(to, from)
	}
	_, _ = io.Copy(io.Discard, from)
}

// process is a container's main process, or the one named exec. Its methods
// report no errors, since they fail only when the process is gone.
type process struct {
	tasks           tasks.TasksClient
	container, exec string
}

func (p process) resize(ctx context.Context, sizes <-chan Size) {
	for {
		select {
		case <-ctx.Done():
			return
		case size := <-sizes:
			p.setSize(ctx, size)
		}
	}
}

func (p process) setSize(ctx context.Context, size Size) {
	if size != (Size{}) {
		_, _ = p.tasks.ResizePty(ctx, &tasks.ResizePtyRequest{ContainerID: p.container, ExecID: p.exec, Width: size.Width, Height: size.Height})
	}
}

func (p process) closeStdin(ctx context.Context) {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	_, _ = p.tasks.CloseIO(ctx, &tasks.CloseIORequest{ContainerID: p.container, ExecID: p.exec, Stdin: true})
}

func (p process) kill(ctx context.Context) {
	if _, err := p.tasks.Kill(ctx, &tasks.KillRequest{ContainerID: p.container, ExecID: p.exec, Signal: uint32(syscall.SIGKILL)}); err == nil {
		_, _ = p.tasks.Wait(ctx, &tasks.WaitRequest{ContainerID: p.container, ExecID: p.exec})
	}
	p.delete(ctx)
}

func (p process) delete(ctx context.Context) {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	_, _ = p.tasks.DeleteProcess(ctx, &tasks.DeleteProcessRequest{ContainerID: p.container, ExecID: p.exec})
}
