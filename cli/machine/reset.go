package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/moby/sys/mountinfo"

	"coracle/internal/settings"
)

const volumeRoot = settings.AgentDir + "/volumes"

// Reset drains the node, and removes all that Coracle has put on the machine since it was
// installed. The user's own settings stay, and so do volumes unless deleteVolumes is set.
func (m *Machine) Reset(ctx context.Context, deleteVolumes bool) error {
	if err := removeNode(ctx, deleteVolumes); err != nil {
		return err
	}
	if err := removeServer(ctx); err != nil {
		return err
	}
	// The files are not parsed: a machine with broken settings can be reset too.
	for _, path := range settings.OwnFiles() {
		if text, err := os.ReadFile(path); err == nil {
			if err := writeSettings(path, settings.WithoutOurs(text)); err != nil {
				return err
			}
		}
	}
	err := errors.Join(os.RemoveAll(settings.JoinTokenFile), os.RemoveAll(settings.ServerTokenFile))
	removeIfEmpty(settings.Dir)
	if err != nil {
		return err
	}
	m.say("This machine is in no cluster now.")
	if exists(volumeRoot) && !deleteVolumes {
		m.say("The volumes' data is kept in %s; --delete-volumes removes it.", volumeRoot)
	}
	return nil
}

func removeNode(ctx context.Context, deleteVolumes bool) error {
	if err := retire(ctx, drainUnit, agentUnit, containersUnit); err != nil {
		return err
	}
	// The unit has just done this, unless the agent was started by hand. Here a failure is seen.
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if _, err := run(ctx, filepath.Join(filepath.Dir(self), "coracle-agent"), "--stop-containers"); err != nil {
		return err
	}
	if deleteVolumes {
		return removeFolder(settings.AgentDir)
	}
	removeIfEmpty(volumeRoot)
	return removeFolder(settings.AgentDir, volumeRoot)
}

func removeServer(ctx context.Context) error {
	if err := retire(ctx, serverUnit); err != nil {
		return err
	}
	if isLocked(settings.ServerDir + "/format") {
		return fmt.Errorf("a coracle-server that systemd did not start is using %s; stop it, and run this again", settings.ServerDir)
	}
	return removeFolder(settings.ServerDir)
}

func isLocked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	return syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock) == nil && lock.Type != syscall.F_UNLCK
}

// retire stops units and disables them. One command would stop them all at once, whatever their order.
func retire(ctx context.Context, units ...string) error {
	for _, unit := range units {
		if err := systemctl(ctx, "stop", unit); err != nil {
			return err
		}
		_ = systemctl(ctx, "reset-failed", unit) // it fails for a unit that systemd has already forgotten
	}
	return systemctl(ctx, append([]string{"disable"}, units...)...)
}

// removeFolder removes a data folder but for the entries to keep. A disk that the user has mounted on the
// folder or on an entry is emptied and stays. Any deeper mount would be a pod's, with others' data in it.
func removeFolder(dir string, keep ...string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); !slices.Contains(keep, path) {
			err = errors.Join(err, removeEntry(path))
		}
	}
	removeIfEmpty(dir)
	removeIfEmpty(settings.DataDir)
	return err
}

func removeEntry(path string) error {
	parent, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return err
	}
	path = filepath.Join(parent, filepath.Base(path))
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(path))
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint != path }); i >= 0 {
		return fmt.Errorf("%s was kept, since something is mounted on %s; unmount that, and run this again", path, mounts[i].Mountpoint)
	}
	if err = os.RemoveAll(path); len(mounts) > 0 && errors.Is(err, syscall.EBUSY) {
		return nil
	}
	return err
}

// removeIfEmpty leaves alone a link that the user has put in a folder's place.
func removeIfEmpty(dir string) { _ = syscall.Rmdir(dir) }
