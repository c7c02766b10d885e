// Package cgroups gives a lab host control groups of its own, on cgroup v1,
// hybrid and v2 machines, and removes them with all that the host made below.
package cgroups

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Group is one control group in one hierarchy.
type Group struct {
	// Controllers names a v1 hierarchy as /proc/self/cgroup does: "cpu,cpuacct"
	// or "name=systemd". It is empty for cgroup v2.
	Controllers string `json:"controllers"`
	Path        string `json:"path"`
}

func (g Group) unified() bool { return g.Controllers == "" }

func (g Group) has(controller string) bool {
	return slices.Contains(strings.Split(g.Controllers, ","), controller)
}

// Choose says where the groups called name belong. It creates nothing.
func Choose(name string) ([]Group, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, fmt.Errorf("the kernel has no control groups; boot one with CONFIG_CGROUPS: %w", err)
	}
	groups := parseMembership(string(membership))
	for i, own := range groups {
		if own.unified() {
			err = own.inHierarchy(func(root string) error {
				own.Path = delegatingAncestor(root, own.Path)
				return nil
			})
		}
		groups[i].Path = path.Join(own.Path, name)
	}
	return groups, err
}

// parseMembership reads /proc/PID/cgroup. It keeps the v1 hierarchies or the
// v2 one, whichever has the controllers that container runtimes use.
func parseMembership(text string) []Group {
	var groups []Group
	for line := range strings.Lines(text) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 {
			groups = append(groups, Group{Controllers: fields[1], Path: fields[2]})
		}
	}
	legacy := slices.ContainsFunc(groups, func(g Group) bool { return slices.ContainsFunc(neededControllers, g.has) })
	return slices.DeleteFunc(groups, func(g Group) bool { return g.unified() == legacy })
}

var neededControllers = []string{"cpu", "memory", "pids"}

// delegatingAncestor finds the nearest v2 group that hands down the controllers
// that pods need. The caller's own cannot, because it holds processes.
func delegatingAncestor(root, group string) string {
	for ; group != "/"; group = path.Dir(group) {
		text, _ := os.ReadFile(filepath.Join(root, group, "cgroup.subtree_control"))
		enabled := strings.Fields(string(text))
		if !slices.ContainsFunc(neededControllers, func(c string) bool { return !slices.Contains(enabled, c) }) {
			break
		}
	}
	return group
}

// Join creates the groups and moves a process into them.
func Join(groups []Group, pid int) error {
	for _, group := range groups {
		err := group.inHierarchy(func(root string) error {
			dir := filepath.Join(root, group.Path)
			if err := group.create(dir); err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0)
		})
		if err != nil {
			return fmt.Errorf("join cgroup %s:%s: %w", group.Controllers, group.Path, err)
		}
	}
	return nil
}

func (g Group) create(dir string) error {
	parent := filepath.Dir(dir)
	if g.unified() && path.Dir(g.Path) == "/" {
		if err := delegate(parent); err != nil {
			return fmt.Errorf("%w; in a container, first move its processes out of its root cgroup", err)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if !g.has("cpuset") {
		return nil
	}
	// A new v1 cpuset has no CPUs and no memory, and so takes no process.
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
		inherited, err := os.ReadFile(filepath.Join(parent, file))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, file), inherited, 0); err != nil {
			return err
		}
	}
	return nil
}

// delegate hands all the controllers of a v2 group down to its children.
func delegate(dir string) error {
	available, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	var request string
	for _, controller := range strings.Fields(string(available)) {
		request += "+" + controller + " "
	}
	return os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte(request), 0)
}

// Remove deletes the groups and those below them. Their processes must have ended.
func Remove(groups []Group) error {
	var errs []error
	for _, group := range groups {
		err := group.inHierarchy(func(root string) error { return removeTree(filepath.Join(root, group.Path)) })
		if err != nil {
			errs = append(errs, fmt.Errorf("remove cgroup %s:%s: %w", group.Controllers, group.Path, err))
		}
	}
	return errors.Join(errs...)
}

func removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := removeTree(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return unix.Rmdir(dir)
}
