package cgroups

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestMembership(t *testing.T) {
	for name, test := range map[string]struct {
		text string
		want []Group
	}{
		"v2":                          {"0::/user.slice/a:b.scope\n", []Group{{"", "/user.slice/a:b.scope"}}},
		"hybrid":                      {"2:cpu,cpuacct:/a\n1:name=systemd:/b\n0::/c\n", []Group{{"cpu,cpuacct", "/a"}, {"name=systemd", "/b"}}},
		"v2 beside a named hierarchy": {"1:name=systemd:/\n0::/c\n", []Group{{"", "/c"}}},
		"v2 beside a VPN's net_cls":   {"1:net_cls:/\n0::/c\n", []Group{{"", "/c"}}},
	} {
		if got := parseMembership(test.text); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestAV2GroupGoesBelowTheNearestThatDelegates(t *testing.T) {
	root := t.TempDir()
	for group, enabled := range map[string]string{"/a": "cpu io memory pids", "/a/b": "memory pids", "/a/b/session": "", "/other": "pids"} {
		if err := os.MkdirAll(filepath.Join(root, group), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(root, group, "cgroup.subtree_control"), []byte(enabled), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for own, want := range map[string]string{"/a/b/session": "/a", "/other": "/", "/": "/"} {
		if got := delegatingAncestor(root, own); got != want {
			t.Errorf("from %s: got %s, want %s", own, got, want)
		}
	}
}
