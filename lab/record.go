package lab

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/atomicwriter"
	"golang.org/x/sys/unix"

	"coracle/lab/wiring"
)

const (
	recordVersion = 1
	recordFile    = "lab.json"
)

// ErrNoLab is in the error for a lab that does not exist.
var ErrNoLab = errors.New("there is no lab")

// labsDir holds a folder for each lab.
func labsDir() (string, error) {
	return filepath.Abs(cmp.Or(os.Getenv("CORACLE_LAB_DIR"), "/var/lib/coracle-lab"))
}

// locate names the folder for a lab of the caller's network namespace.
func locate(name string) (*Lab, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	if os.Geteuid() != 0 {
		return nil, errors.New("a lab needs root; run the same command with sudo")
	}
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/thread-self/ns/net", &namespace); err != nil {
		return nil, fmt.Errorf("the kernel has no network namespaces; boot one with CONFIG_NET_NS: %w", err)
	}
	parent, err := labsDir()
	dir := filepath.Join(parent, fmt.Sprintf("%s.%d", name, namespace.Ino))
	return &Lab{Version: recordVersion, Name: name, Namespace: namespace.Ino, dir: dir}, err
}

// Open reads the record of a lab in the caller's network namespace.
func Open(name string) (*Lab, error) {
	l, err := locate(name)
	if err != nil {
		return nil, err
	}
	if err = l.load(); !errors.Is(err, fs.ErrNotExist) {
		return l, err
	}
	if len(l.namesakes()) > 0 {
		return nil, fmt.Errorf("%w %q in this network namespace; run the command in the one where the lab was made", ErrNoLab, name)
	}
	return nil, fmt.Errorf("%w %q; %s makes one", ErrNoLab, name, l.Hint("up"))
}

// All returns the labs in the caller's network namespace. Only root has any.
func All() []*Lab {
	here, err := locate(DefaultName)
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(here.neighbours(), func(other *Lab) bool { return other.Namespace != here.Namespace })
}

// namesakes are the labs with l's name in other network namespaces.
func (l *Lab) namesakes() []*Lab {
	return slices.DeleteFunc(l.neighbours(), func(other *Lab) bool { return other.Name != l.Name || other.Namespace == l.Namespace })
}

// neighbours are all the labs that are kept beside l, itself included.
func (l *Lab) neighbours() (labs []*Lab) {
	entries, _ := os.ReadDir(filepath.Dir(l.dir))
	for _, entry := range entries {
		if other := (&Lab{dir: filepath.Join(filepath.Dir(l.dir), entry.Name())}); other.load() == nil {
			labs = append(labs, other)
		}
	}
	return labs
}

// abandoned reports whether l's network namespace was deleted under running hosts.
func (l *Lab) abandoned() bool {
	running := slices.DeleteFunc(slices.Clone(l.Hosts), func(h *Host) bool { return !h.Process.Running() })
	return len(running) > 0 && !slices.ContainsFunc(running, func(h *Host) bool { return wiring.Plugged(h.Process.PID) })
}

func (l *Lab) load() error {
	file := filepath.Join(l.dir, recordFile)
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	*l = Lab{dir: l.dir}
	if err := json.Unmarshal(text, l); err != nil {
		return fmt.Errorf("read %s: %w", file, err)
	}
	if l.Version != recordVersion {
		return fmt.Errorf("%s has version %d, not %d; use the coracle that made this lab", file, l.Version, recordVersion)
	}
	return nil
}

func (l *Lab) save() error {
	text, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(filepath.Join(l.dir, recordFile), text, 0o600)
}

// locked runs change while no other command changes the lab.
func (l *Lab) locked(change func() error) error {
	dir, err := os.Open(l.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", l.dir, err)
	}
	return change()
}

// update is locked, on the latest record.
func (l *Lab) update(change func() error) error {
	return l.locked(func() error {
		if err := l.load(); err != nil {
			return err
		}
		return change()
	})
}
