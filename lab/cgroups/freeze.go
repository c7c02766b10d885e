package cgroups

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const freezeTimeout = 30 * time.Second

// freezer names the files and words of one cgroup version's freezer.
type freezer struct{ control, freeze, thaw, state, frozen string }

var (
	legacyFreezer  = freezer{"freezer.state", "FROZEN", "THAWED", "freezer.state", "FROZEN"}
	unifiedFreezer = freezer{"cgroup.freeze", "1", "0", "cgroup.events", "frozen 1"}

	errNoFreezer = errors.New("the machine has no freezer cgroup; boot a kernel with CONFIG_CGROUP_FREEZER")
)

func withFreezer(groups []Group, use func(dir string, f freezer) error) error {
	i := slices.IndexFunc(groups, func(g Group) bool { return g.unified() || g.has("freezer") })
	if i < 0 {
		return errNoFreezer
	}
	f := legacyFreezer
	if groups[i].unified() {
		f = unifiedFreezer
	}
	return groups[i].inHierarchy(func(root string) error { return use(filepath.Join(root, groups[i].Path), f) })
}

// Freeze stops every process in and below the groups, and returns when they stand still.
func Freeze(groups []Group) error {
	return withFreezer(groups, func(dir string, f freezer) error {
		// Under v1, a process that is forking or in a system call may need to be asked again.
		for deadline := time.Now().Add(freezeTimeout); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
			if err := os.WriteFile(filepath.Join(dir, f.control), []byte(f.freeze), 0); err != nil {
				return err
			}
			if state, err := os.ReadFile(filepath.Join(dir, f.state)); err != nil || strings.Contains(string(state), f.frozen) {
				return err
			}
		}
		return errors.Join(fmt.Errorf("its processes have not frozen after %s", freezeTimeout), Thaw(groups))
	})
}

// Thaw undoes Freeze. It does nothing to groups that are not frozen, or not there.
func Thaw(groups []Group) error {
	err := withFreezer(groups, func(dir string, f freezer) error {
		return os.WriteFile(filepath.Join(dir, f.control), []byte(f.thaw), 0)
	})
	if errors.Is(err, errNoFreezer) || errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}
