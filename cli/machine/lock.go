package machine

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// lockFile lies outside the agent's run folder, which reset removes.
const lockFile = "/run/coracle-machine.lock"

var errBusy = errors.New("another init, join or reset is running; wait for it")

// A lock is a file that only its owner can open, so that no other user can hold it.
type lock struct{ file *os.File }

func takeLock(path string) (*lock, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	held, _ := file.Stat()
	named, _ := os.Stat(path)
	switch {
	case err == nil && os.SameFile(held, named): // its last holder may have just removed it
		return &lock{file}, nil
	case err == nil || errors.Is(err, syscall.EWOULDBLOCK):
		err = errBusy
	default:
		err = fmt.Errorf("lock %s: %w", path, err)
	}
	file.Close()
	return nil, err
}

// Close leaves no file behind.
func (l *lock) Close() error { return errors.Join(os.Remove(l.file.Name()), l.file.Close()) }
