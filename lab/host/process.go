// Package host runs one program as if on a machine of its own: in private
// network, PID, mount, IPC, UTS and cgroup namespaces, on a copy-on-write view
// of this machine's files. All of a host ends when its first process does.
package host

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Process identifies a host's first process, even after its PID is reused.
type Process struct {
	PID     int    `json:"pid"`
	Started uint64 `json:"started"` // clock ticks after the machine's boot
	BootID  string `json:"bootID"`
}

// Pending is a host whose namespaces exist but which has not booted. It ends by
// itself if its creator does, so that no host runs before it is on record.
type Pending struct {
	Process
	spec    io.WriteCloser
	failure io.ReadCloser
}

// Create makes a host's namespaces. Its output is appended to logFile.
func Create(logFile string) (*Pending, error) {
	log, err := os.OpenFile(logFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	failure, failureWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer failureWriter.Close()
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{bootName}, Env: []string{}, Dir: "/",
		Stdout: log, Stderr: log, ExtraFiles: []*os.File{failureWriter},
		SysProcAttr: &syscall.SysProcAttr{
			Setsid:     true,
			Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
		},
	}
	spec, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		failure.Close()
		return nil, fmt.Errorf("create namespaces (in a container, a lab needs --privileged): %w", err)
	}
	process, _ := identify(cmd.Process.Pid)
	go func() { _ = cmd.Wait() }()
	return &Pending{Process: process, spec: spec, failure: failure}, nil
}

// Boot sets the host up, and returns once its init runs.
func (p *Pending) Boot(spec Spec) error {
	if err := json.NewEncoder(p.spec).Encode(spec); err != nil {
		return err
	}
	failure, err := io.ReadAll(p.failure)
	if len(failure) > 0 {
		return errors.New(string(failure))
	}
	return err
}

// Close lets go of the host, which ends unless it has booted.
func (p *Pending) Close() {
	p.spec.Close()
	p.failure.Close()
}

// identify describes the process that has pid now.
func identify(pid int) (process Process, alive bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return Process{}, false
	}
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	// The command's name may hold anything, so fields are counted from its end.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	const state, startTime = 0, 19
	started, _ := strconv.ParseUint(fields[startTime], 10, 64)
	return Process{PID: pid, Started: started, BootID: strings.TrimSpace(string(bootID))}, fields[state] != "Z"
}

// Running reports whether the host is on.
func (p Process) Running() bool {
	now, alive := identify(p.PID)
	return alive && now == p
}

const killTimeout = 2 * time.Minute

// Kill ends all of the host's processes at once, and returns when they are gone.
func (p Process) Kill() error {
	// Opened before the check, the descriptor cannot name a later holder of the PID.
	pidfd, err := unix.PidfdOpen(p.PID, 0)
	if err == nil {
		defer unix.Close(pidfd)
	}
	if !p.Running() {
		return nil
	}
	if err == nil {
		err = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0)
	}
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("kill process %d: %w", p.PID, err)
	}
	for {
		ended, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(killTimeout.Milliseconds()))
		switch {
		case errors.Is(err, unix.EINTR):
		case ended == 0:
			return fmt.Errorf("process %d has not ended after %s; look for stuck I/O with dmesg", p.PID, killTimeout)
		default:
			return err
		}
	}
}

// KillProgram kills the host's own process whose first argument is name, and none in a pod.
func (p Process) KillProgram(name string) error {
	if !p.Running() {
		return errors.New("it is off")
	}
	// Pods have mount namespaces of their own, also when they share the host's PIDs.
	own, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", p.PID))
	processes, _ := filepath.Glob(fmt.Sprintf("/proc/%d/root/proc/[0-9]*", p.PID))
	for _, process := range processes {
		if killIf(process, name, own) {
			return nil
		}
	}
	return fmt.Errorf("%s is not running", name)
}

// killIf takes a process's folder in /proc, which once open names that process for good.
func killIf(process, name, mountNamespace string) bool {
	dir, err := os.Open(process)
	if err != nil {
		return false
	}
	defer dir.Close()
	namespace, _ := os.Readlink(process + "/ns/mnt")
	command, _ := os.ReadFile(process + "/cmdline")
	program, _, _ := strings.Cut(string(command), "\x00")
	return namespace == mountNamespace && program == name && unix.PidfdSendSignal(int(dir.Fd()), unix.SIGKILL, nil, 0) == nil
}

// Exits counts the times that the host's program has ended since the host booted.
func (p Process) Exits() int {
	statuses, _ := os.ReadFile(fmt.Sprintf("/proc/%d/root/run/lab/exits", p.PID))
	return len(strings.Fields(string(statuses)))
}

// EnterCommand gives the command line that runs command inside the host.
func (p Process) EnterCommand(command []string) []string {
	return append([]string{"nsenter", "--target", strconv.Itoa(p.PID), "--all", "--"}, command...)
}
