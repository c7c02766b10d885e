// Package daemon keeps one copy of a process running that outlives the agent.
// The process is known by its command line, so there is no record of it to lose.
package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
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

// Daemon describes the process.
type Daemon struct {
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
func (d *Daemon) Start(ctx context.Context) error {
	pid := d.Find()
	if pid == 0 {
		var err error
		if pid, err = d.spawn(); err != nil {
			return fmt.Errorf("start %s: %w", d.Args[0], err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if err := d.watch(pid, cancel); err != nil {
		return fmt.Errorf("watch %s: %w", d.Args[0], err)
	}
	if err := d.Ready(ctx); err != nil {
		d.Release()
		return fmt.Errorf("%s did not start: %w; it last said %q", d.Args[0], err, d.lastWords())
	}
	return nil
}

// Supervise starts the process again whenever it ends, and then calls restarted.
func (d *Daemon) Supervise(ctx context.Context, log *slog.Logger, restarted func()) {
	for {
		began := time.Now()
		select {
		case <-ctx.Done():
			return
		case <-d.ended:
		}
		log.Warn("process ended; starting it again", "name", d.Args[0], "said", d.lastWords())
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(restartDelay - time.Since(began)):
			}
			began = time.Now()
			err := d.Start(ctx)
			if err == nil {
				break
			}
			log.Error("restart failed", "error", err)
		}
		restarted()
	}
}

// Release stops watching the process, and leaves it running.
func (d *Daemon) Release() {
	if d.pidfd != nil {
		d.pidfd.Close()
		<-d.ended
	}
}

// Find returns the process's ID, or 0.
func (d *Daemon) Find() int {
	commandLine := strings.Join(d.Args, "\x00") + "\x00"
	own, _ := os.Readlink("/proc/self/ns/pid")
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if found, _ := os.ReadFile(process + "/cmdline"); string(found) != commandLine {
			continue
		}
		// An agent in a container has the same paths, and a daemon of its own.
		if namespace, _ := os.Readlink(process + "/ns/pid"); namespace == own && ownedByCaller(process) {
			pid, _ := strconv.Atoi(filepath.Base(process))
			return pid
		}
	}
	return 0
}

func ownedByCaller(path string) bool {
	var stat unix.Stat_t
	return unix.Stat(path, &stat) == nil && int(stat.Uid) == os.Geteuid()
}

func (d *Daemon) spawn() (int, error) {
	output, err := os.OpenFile(d.Output, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer output.Close()
	command := exec.Command(d.Program)
	command.Args, command.Dir = d.Args, "/"
	command.Env = append([]string{"PATH=" + os.Getenv("PATH")}, d.Env...)
	command.Stdout, command.Stderr = output, output
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := command.Start(); err != nil {
		return 0, err
	}
	pid := command.Process.Pid
	return pid, command.Process.Release()
}

// watch closes d.ended and calls ended when the process ends, child or not.
func (d *Daemon) watch(pid int, ended func()) error {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return err
	}
	pidfd, done := os.NewFile(uintptr(fd), "pidfd"), make(chan struct{})
	raw, err := pidfd.SyscallConn()
	if err != nil {
		return err
	}
	d.pidfd, d.ended = pidfd, done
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

func (d *Daemon) lastWords() string {
	output, _ := os.ReadFile(d.Output)
	text := strings.TrimSpace(string(output))
	return text[strings.LastIndexByte(text, '\n')+1:]
}
