// Package kubeconfig adds a lab's context to the user's kubeconfig file and
// takes it out again, leaving the file's other contexts as they were.
package kubeconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/moby/sys/atomicwriter"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Entry records a context that was added, with what it takes to undo that.
type Entry struct {
	File        string `json:"file"`
	Context     string `json:"context"`
	CreatedFile bool   `json:"createdFile,omitempty"`
}

// UserFile is the file that the user's kubectl reads first, also under sudo.
func UserFile() string {
	for _, file := range filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)) {
		if file != "" {
			return file
		}
	}
	if invoker := sudoUser(); invoker != nil {
		return filepath.Join(invoker.HomeDir, clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName)
	}
	return filepath.Join(clientcmd.RecommendedConfigDir, clientcmd.RecommendedFileName)
}

func sudoUser() *user.User {
	if os.Geteuid() != 0 {
		return nil
	}
	invoker, _ := user.LookupId(os.Getenv("SUDO_UID"))
	return invoker
}

// Add copies the current context of source into file under name, with a number
// after it if name is taken, and makes it current.
func Add(file, name string, source *api.Config) (Entry, error) {
	if err := errors.Join(api.MinifyConfig(source), api.FlattenConfig(source)); err != nil {
		return Entry{}, fmt.Errorf("read the lab's kubeconfig: %w", err)
	}
	file, err := filepath.Abs(file)
	if err != nil {
		return Entry{}, err
	}
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	if err := makeFolder(filepath.Dir(file)); err != nil {
		return Entry{}, err
	}
	_, err = os.Stat(file)
	entry := Entry{File: file, Context: name, CreatedFile: errors.Is(err, fs.ErrNotExist)}
	err = edit(file, func(config *api.Config) (keep bool) {
		for n := 2; holds(config, entry.Context); n++ {
			entry.Context = fmt.Sprintf("%s-%d", name, n)
		}
		from := source.Contexts[source.CurrentContext]
		config.Clusters[entry.Context] = source.Clusters[from.Cluster]
		config.AuthInfos[entry.Context] = source.AuthInfos[from.AuthInfo]
		config.Contexts[entry.Context] = &api.Context{Cluster: entry.Context, AuthInfo: entry.Context}
		setPrevious(config.Contexts[entry.Context], config.CurrentContext)
		config.CurrentContext = entry.Context
		return true
	})
	if err != nil {
		return Entry{}, err
	}
	return entry, nil
}

func holds(config *api.Config, name string) bool {
	return config.Contexts[name] != nil || config.Clusters[name] != nil || config.AuthInfos[name] != nil
}

// Remove undoes Add.
func (e Entry) Remove() error {
	if _, err := os.Stat(e.File); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return edit(e.File, func(config *api.Config) (keep bool) {
		before := previous(config.Contexts[e.Context])
		if config.Contexts[before] == nil {
			before = ""
		}
		delete(config.Clusters, e.Context)
		delete(config.AuthInfos, e.Context)
		delete(config.Contexts, e.Context)
		if config.CurrentContext == e.Context {
			config.CurrentContext = before
		}
		for _, other := range config.Contexts {
			if previous(other) == e.Context {
				setPrevious(other, before)
			}
		}
		return !e.CreatedFile || !api.IsConfigEmpty(config)
	})
}

// A lab's context notes the one that was current before it. The note is in the
// file, so that when labs go in any order, each can hand its own on to the next.
const previousExtension = "coracle"

type note struct {
	Previous string `json:"previous-context"`
}

func setPrevious(context *api.Context, name string) {
	text, _ := json.Marshal(note{name})
	context.Extensions = map[string]runtime.Object{previousExtension: &runtime.Unknown{Raw: text}}
}

func previous(context *api.Context) string {
	var n note
	if context != nil {
		if extension, ok := context.Extensions[previousExtension].(*runtime.Unknown); ok {
			_ = json.Unmarshal(extension.Raw, &n)
		}
	}
	return n.Previous
}

// edit rewrites file atomically, with mode 0600 and the owner it had.
func edit(file string, change func(*api.Config) (keep bool)) error {
	folder, err := os.Open(filepath.Dir(file))
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", folder.Name(), err)
	}
	config, err := clientcmd.LoadFromFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		config = api.NewConfig()
	} else if err != nil {
		return fmt.Errorf("read kubeconfig %s (repair it, or set KUBECONFIG to another file): %w", file, err)
	}
	if !change(config) {
		return os.Remove(file)
	}
	text, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	uid, gid := owner(file)
	if err := atomicwriter.WriteFile(file, text, 0o600); err != nil {
		return fmt.Errorf("write kubeconfig %s: %w", file, err)
	}
	return os.Chown(file, uid, gid)
}

func makeFolder(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	uid, gid := owner(dir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.Chown(dir, uid, gid)
}

// owner is path's owner, or for a new path the user who ran sudo. -1 changes nothing.
func owner(path string) (uid, gid int) {
	if info, err := os.Stat(path); err == nil {
		stat := info.Sys().(*syscall.Stat_t)
		return int(stat.Uid), int(stat.Gid)
	}
	invoker := sudoUser()
	if invoker == nil {
		return -1, -1
	}
	uid, _ = strconv.Atoi(invoker.Uid)
	gid, _ = strconv.Atoi(invoker.Gid)
	return uid, gid
}
