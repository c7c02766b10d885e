package datadir

import (
	"os"
	"path/filepath"
	"testing"

	"coracle/internal/version"
)

func TestOnlyAnOlderReleasesFolderIsMarked(t *testing.T) {
	for last, opens := range map[string]bool{"v0.1.1\r\n": true, version.Coracle + "-rc.1": true, "v0.100.0\n": false, "v10.0.0": false, "": false, "new": false} {
		dir, want := t.TempDir(), last
		path := filepath.Join(dir, releaseFile)
		if err := os.WriteFile(path, []byte(last), 0o600); err != nil {
			t.Fatal(err)
		}
		if opens {
			want = version.Coracle + "\n"
		}
		err := Mark(dir)
		if now, _ := os.ReadFile(path); (err == nil) != opens || string(now) != want {
			t.Errorf("%q: got %v, and the file holds %q", last, err, now)
		}
	}
}
