package teardown

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAnAgentsRunFolderMayBeCleared(t *testing.T) {
	dir := t.TempDir()
	if CheckRunDir(dir) != nil || CheckRunDir(filepath.Join(dir, "absent")) != nil {
		t.Error("a folder with nothing to lose was refused")
	}
	if err := os.Mkdir(filepath.Join(dir, "containerd"), 0o700); err != nil {
		t.Fatal(err)
	}
	if CheckRunDir(dir) == nil {
		t.Error("the folder of another containerd was accepted")
	}
	if err := RememberSwitches(dir); err != nil {
		t.Fatal(err)
	}
	if err := CheckRunDir(dir); err != nil {
		t.Error(err)
	}
}
