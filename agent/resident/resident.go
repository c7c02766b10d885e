// Package resident keeps one copy of a process running that outlives the agent.
// The process is known by its command line, so there is no record of it to lose.
package resident

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	restartDelay = time.Second
	readyTimeout = time.Minute
)

// Process describes what to keep running.
type Process struct {
	// Program is looked up in PATH. Args, with the process's name first, must be unique to it.
	Program string
	Args    []string
	// Env is all that the process gets, besides PATH.
	Env []string
	// Output is the file that takes what it prints.
	Output string
	// Ready blocks until the process serves.
	Ready func(context.Context) error

	ended chan struct{}
	pidfd *os.File
}

// Start adopts the process or starts it, and returns once it is ready.
func (p *Process) Start(ctx context.Context) error {
	pid := p.Find()
	if pid == 0 {
		var err error
		if pid, err = p.spawn(); err != nil {
			return fmt.Errorf("start %s: %w", p.Args[0], err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if err := p.watch(pid, cancel); err != nil {
		return fmt.Errorf("watch %s: %w", p.Args[0], err)
	}
	if err := p.Ready(ctx); err != nil {
		p.Release()
		return fmt.Errorf("%s did not start: %w; it last said %q", p.Args[0], err, p.lastWords())
	}
	return nil
}

// Supervise starts the process again whenever it ends, and then calls restarted.
func (p *Process) Supervise(ctx context.Context, log *slog.Logger, restarted func()) {
	for {
		began := time.Now()
		select {
		case <-ctx.Done():
			return
		case <-p.ended:
		}
		log.Warn("process ended; starting it again", "name", p.Args[0], "said", p.lastWords())
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(restartDelay - time.Since(began)):
			}
			began = time.Now()
			err := p.Start(ctx)
			if err == nil {
				break
			}
			log.Error("restart failed", "error", err)
		}
		restarted()
	}
}

// Release stops watching the process, and leaves it running.
func (p *Process) Release() {
	if p.pidfd != nil {
		p.pidfd.Close()
		<-p.ended
	}
}

// Find returns the process's ID, or 0.
func (p *Process) Find() int {
	if found := FindAll(func(args []string) bool { return slices.Equal(args, p.Args) }); len(found) > 0 {
		return found[0]
	}
	return 0
}

// FindAll returns the IDs of the caller's processes whose command line matches.
func FindAll(matches func(args []string) bool) (pids []int) {
	own, _ := os.Readlink("/proc/self/ns/pid")
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if line, _ := os.ReadFile(process + "/cmdline"); !matches(strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")) {
			continue
		}
		// An agent in a container has the same paths, and a daemon of its own.
		if namespace, _ := os.Readlink(process + "/ns/pid"); namespace == own && ownedByCaller(process) {
			pid, _ := strconv.Atoi(filepath.Base(process))
			pids = append(pids, pid)
		}
	}
	return pids
}

func ownedByCaller(path string) bool {
	var stat unix.Stat_t
	return unix.Stat(path, &stat) == nil && int(stat.Uid) == os.Geteuid()
}

func (p *Process) spawn() (int, error) {
	output, err := os.OpenFile(p.Output, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer output.Close()
	command := exec.Command(p.Program)
	command.Args, command.Dir = p.Args, "/"
	command.Env = append([]string{"PATH=" + os.Getenv("PATH")}, p.Env...)
	command.Stdout, command.Stderr = output, output
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := command.Start(); err != nil {
		return 0, err
	}
	pid := command.Process.Pid
	return pid, command.Process.Release()
}

// watch closes p.ended and calls ended when the process ends, child or not.
func (p *Process) watch(pid int, ended func()) error {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return err
	}
	pidfd, done := os.NewFile(uintptr(fd), "pidfd"), make(chan struct{})
	raw, err := pidfd.SyscallConn()
	if err != nil {
		return err
	}
	p.pidfd, p.ended = pidfd, done
	go func() {
		defer close(done)
		defer ended()
		defer pidfd.Close()
		_ = raw.Read(func(uintptr) bool {
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if ready > 0 {
				// This reaps a child, and fails harmlessly for an adopted process.
				_ = unix.Waitid(unix.P_PIDFD, fd, nil, unix.WEXITED|unix.WNOHANG, nil)
			}
			return ready > 0
		})
	}()
	return nil
}

func (p *Process) lastWords() string {
	output, _ := os.ReadFile(p.Output)
	text := strings.TrimSpace(string(output))
	return text[strings.LastIndexByte(text, '\n')+1:]
}
