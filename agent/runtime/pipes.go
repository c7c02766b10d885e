package runtime

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/containerd/fifo"
	"golang.org/x/sys/unix"

	"coracle/agent/logs"
)

const stdinName = "stdin"

// pipes are the FIFOs between a process's shim and the agent. The output ends
// are open from the start, or the shim would wait for a reader. They read as
// ended until the shim has opened its own.
type pipes struct {
	stdinPath      string
	stdout, stderr *os.File
}

func makePipes(dir string, withStdin bool) (*pipes, error) {
	p := &pipes{}
	var err error
	if withStdin {
		p.stdinPath = filepath.Join(dir, stdinName)
		err = unix.Mkfifo(p.stdinPath, 0o600)
	}
	if err == nil {
		p.stdout, err = openOutput(filepath.Join(dir, logs.Stdout))
	}
	if err == nil {
		p.stderr, err = openOutput(filepath.Join(dir, logs.Stderr))
	}
	if err != nil {
		p.close()
		return nil, &os.PathError{Op: "make FIFOs in", Path: dir, Err: err}
	}
	return p, nil
}

func openOutput(path string) (*os.File, error) {
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (p *pipes) paths() (stdin, stdout, stderr string) {
	return p.stdinPath, p.stdout.Name(), p.stderr.Name()
}

// widen makes room for all that an ended process can have left in its shim.
// The shim drops what it cannot pass on within 2 s, however slow the reader.
func (p *pipes) widen() {
	for _, file := range []*os.File{p.stdout, p.stderr} {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 512<<10) })
		}
	}
}

func (p *pipes) close() {
	p.stdout.Close()
	p.stderr.Close()
}

// unblockShim stands in for an agent that died while the shim was about to open
// a FIFO. The shim waits for a reader, and meanwhile answers no other call.
func (r *Runtime) unblockShim() {
	const longEnough = 10 * time.Second
	ofRuns, _ := filepath.Glob(r.runDir("*/std???"))
	ofCommands, _ := filepath.Glob(r.runDir("*/" + execPrefix + "*/std???"))
	var readers []*os.File
	for _, path := range append(ofRuns, ofCommands...) {
		if reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
			readers = append(readers, reader)
		}
	}
	time.AfterFunc(longEnough, func() {
		for _, reader := range readers {
			reader.Close()
		}
	})
}

// feed copies input to the stdin FIFO in dir, until either input or ctx ends.
func feed(ctx context.Context, dir string, input io.Reader) {
	stdin, err := fifo.OpenFifo(ctx, filepath.Join(dir, stdinName), syscall.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer stdin.Close()
	defer context.AfterFunc(ctx, func() { stdin.Close() })()
	_, _ = io.Copy(stdin, input)
}
