package host

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"runtime"

	"golang.org/x/sys/unix"

	"coracle/lab/cgroups"
)

// Spec says what a host runs, and with what.
type Spec struct {
	Hostname string
	Disk     string            // the folder that keeps what the host writes
	Folders  map[string]string // path in the host: this machine's folder that it is
	ReadOnly map[string]string // the same, but the host cannot change them
	Files    map[string]string // path in the host: the text that it has at each boot
	Cgroups  []cgroups.Group   // which the host's process has joined
	Command  []string
	Env      []string
}

const (
	bootName  = "coracle-lab-boot"
	failureFD = 3
)

//go:embed init.sh
var initScript string

// BootIfAsked turns this process into a host's init if Create started it, and
// otherwise returns. A program that calls Create must call it first in main.
func BootIfAsked() {
	if os.Args[0] != bootName {
		return
	}
	unix.CloseOnExec(failureFD)
	fmt.Fprint(os.NewFile(failureFD, "failure"), boot())
	os.Exit(1)
}

// boot returns only if it fails.
func boot() error {
	runtime.LockOSThread() // the cgroup namespace is this thread's, so this thread must exec
	var spec Spec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return err
	}
	// Under nohup or `&` these arrive ignored, and containers would inherit that.
	// Exec resets a signal that has a handler.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT)
	unix.Umask(0o022)
	if err := unix.Sethostname([]byte(spec.Hostname)); err != nil {
		return fmt.Errorf("set the host name: %w", err)
	}
	if err := switchRoot(spec); err != nil {
		return err
	}
	if err := cgroups.Enter(spec.Cgroups, "/sys/fs/cgroup"); err != nil {
		return err
	}
	for path, text := range spec.Files {
		_ = os.Remove(path) // it may be a link into /run
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	// As under systemd, so that volumes can propagate mounts.
	if err := mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""); err != nil {
		return err
	}
	return unix.Exec("/bin/sh", append([]string{"sh", "-c", initScript, "init"}, spec.Command...), spec.Env)
}
