package machine

import (
	"errors"
	"path/filepath"
	"testing"
)

func TestOneCommandHasTheLockAndLeavesNoFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	for range 2 {
		first, err := takeLock(path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := takeLock(path); !errors.Is(err, errBusy) {
			t.Errorf("a second command got %v", err)
		}
		if err := first.Close(); err != nil || exists(path) {
			t.Errorf("closing gave %v; the file exists: %t", err, exists(path))
		}
	}
}
