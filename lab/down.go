package lab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"coracle/lab/wiring"
)

// Down removes a lab with its data. Where the caller's network namespace has no
// such lab, it removes those of that name whose namespace has been deleted.
func Down(name string) error {
	l, err := locate(name)
	if err != nil {
		return err
	}
	if _, err := os.Stat(l.dir); err == nil {
		return l.locked(l.removeRecorded)
	}
	_, err = Open(name)
	for _, other := range l.namesakes() {
		if other.abandoned() {
			if err = other.update(other.removeAbandoned); err != nil {
				break
			}
		}
	}
	return err
}

func (l *Lab) removeRecorded() error {
	if err := l.load(); errors.Is(err, fs.ErrNotExist) {
		return l.removeFolder() // Up was killed before it made anything else
	} else if err != nil {
		return err
	}
	return l.remove()
}

// remove keeps the record until all else is gone, so that it can be tried again.
func (l *Lab) remove() error {
	err := errors.Join(l.powerOff(l.Hosts), l.network().Remove())
	if l.SetForwarding {
		err = errors.Join(err, wiring.StopForwarding())
	}
	if err != nil {
		return err
	}
	return l.removeFiles()
}

// removeAbandoned leaves the network alone: the caller's is not the lab's.
func (l *Lab) removeAbandoned() error {
	if err := each(l.Hosts, halt); err != nil {
		return err
	}
	return l.removeFiles()
}

func (l *Lab) removeFiles() error {
	if l.Kubeconfig != nil {
		if err := l.Kubeconfig.Remove(); err != nil {
			return err
		}
	}
	if err := each(l.Hosts, func(h *Host) error { return os.RemoveAll(l.disk(h)) }); err != nil {
		return err
	}
	return l.removeFolder()
}

func (l *Lab) removeFolder() error {
	if err := os.RemoveAll(l.dir); err != nil {
		return err
	}
	if os.Getenv("CORACLE_LAB_DIR") == "" {
		_ = os.Remove(filepath.Dir(l.dir)) // it stays while it holds other labs
	}
	return nil
}
