package kubeconfig

import (
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"pgregory.net/rapid"
)

func cluster(name string) *api.Config {
	return &api.Config{
		Clusters:       map[string]*api.Cluster{name: {Server: "https://" + name + ".invalid"}},
		AuthInfos:      map[string]*api.AuthInfo{name: {Token: name}},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}

func check(t interface{ Fatal(...any) }, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func TestLabsComeAndGoInAnyOrder(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config")
	rapid.Check(t, func(t *rapid.T) {
		// The user's own context has the very name that the labs ask for.
		check(t, clientcmd.WriteToFile(*cluster("lab"), file))
		before, err := os.ReadFile(file)
		check(t, err)
		var entries []Entry
		for n := range rapid.IntRange(1, 3).Draw(t, "labs") {
			entry, err := Add(file, "lab", cluster(strconv.Itoa(n)))
			check(t, err)
			entries = append(entries, entry)
		}
		order := rapid.Permutation(entries).Draw(t, "order")
		for i, entry := range order {
			check(t, entry.Remove())
			config, err := clientcmd.LoadFromFile(file)
			check(t, err)
			if config.Contexts[config.CurrentContext] == nil {
				t.Fatalf("the current context is %q, which does not exist", config.CurrentContext)
			}
			for _, left := range order[i+1:] {
				if want := strconv.Itoa(slices.Index(entries, left)); config.AuthInfos[left.Context].Token != want {
					t.Fatalf("%s lost its credentials", left.Context)
				}
			}
		}
		if after, _ := os.ReadFile(file); string(after) != string(before) {
			t.Fatalf("the file was:\n%s\nand is:\n%s", before, after)
		}
	})
}

func TestUnderSudoTheFileIsTheInvokersOwn(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	invoker, err := user.Lookup("nobody")
	check(t, err)
	t.Setenv("SUDO_UID", invoker.Uid)
	t.Setenv("KUBECONFIG", "")
	if got, want := UserFile(), filepath.Join(invoker.HomeDir, ".kube/config"); got != want {
		t.Errorf("UserFile() = %s, want %s", got, want)
	}

	file := filepath.Join(t.TempDir(), ".kube/config")
	entry, err := Add(file, "lab", cluster("lab"))
	check(t, err)
	t.Setenv("SUDO_UID", "")
	for path, mode := range map[string]os.FileMode{file: 0o600, filepath.Dir(file): 0o700} {
		info, err := os.Stat(path)
		check(t, err)
		if uid, _ := owner(path); strconv.Itoa(uid) != invoker.Uid || info.Mode().Perm() != mode {
			t.Errorf("%s has owner %d and mode %v, want %s and %v", path, uid, info.Mode().Perm(), invoker.Uid, mode)
		}
	}
	check(t, entry.Remove())
	if _, err := os.Stat(file); err == nil {
		t.Error("the file that was made for the lab is still there")
	}
}

func TestALinkedFileStaysLinked(t *testing.T) {
	target, link := filepath.Join(t.TempDir(), "real"), filepath.Join(t.TempDir(), "link")
	check(t, clientcmd.WriteToFile(*cluster("work"), target))
	check(t, os.Symlink(target, link))
	_, err := Add(link, "lab", cluster("lab"))
	check(t, err)
	config, err := clientcmd.LoadFromFile(target)
	check(t, err)
	if config.CurrentContext != "lab" {
		t.Errorf("the link's target has the current context %q", config.CurrentContext)
	}
}
