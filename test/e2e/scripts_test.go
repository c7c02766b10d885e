package e2e

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"
	"k8s.io/client-go/tools/clientcmd"
)

// deadline is that of a script that starts now. A long one has none: its user chooses its size.
func deadline() time.Time {
	if *long {
		return time.Time{}
	}
	return time.Now().Add(5 * time.Minute)
}

// script is a file in testdata, with what its marker lines ask for.
type script struct {
	name, file string
	exclusive  bool     // "# exclusive": a lab of its own
	labFlags   []string // "# exclusive: --nodes 2"
	noLab      bool     // "# no lab": an empty machine
	portable   bool     // "# portable": it passes on Kubernetes too
}

var marker = regexp.MustCompile(`(?m)^# (exclusive|no lab|portable)(?:: (--.*))?$`)

func readScript(file string) (script, error) {
	archive, err := txtar.ParseFile(file)
	if err != nil {
		return script{}, err
	}
	s := script{name: strings.TrimSuffix(filepath.Base(file), ".txtar"), file: file}
	for _, match := range marker.FindAllStringSubmatch(string(archive.Comment), -1) {
		switch match[1] {
		case "exclusive":
			s.exclusive, s.labFlags = true, strings.Fields(match[2])
		case "no lab":
			s.noLab = true
		case "portable":
			s.portable = true
		}
	}
	return s, nil
}

func TestScripts(t *testing.T) {
	dependOnSources()
	// The shared lab starts when the first script needs it.
	shared, err := newMachine()
	check(t, err)
	t.Cleanup(func() { check(t, shared.close()) })
	sharedLabUp := sync.OnceValue(func() error { return shared.labUp() })

	files, err := filepath.Glob("testdata/*.txtar")
	check(t, err)
	for _, file := range files {
		s, err := readScript(file)
		check(t, err)
		if *external && (!s.portable || s.exclusive || s.noLab) {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			if s.exclusive || s.noLab {
				s.runAlone(t)
				return
			}
			if !*external {
				check(t, sharedLabUp())
			}
			s.runInNamespace(t, shared)
		})
	}
}

// dependOnSources reads every source folder, so that go test does not reuse a result after a change to the product.
func dependOnSources() {
	_ = filepath.WalkDir(repository, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == ".tools") {
			return filepath.SkipDir
		}
		return err
	})
}

func (s script) runAlone(t *testing.T) {
	m, err := newPrivateMachine()
	check(t, err)
	defer func() { check(t, m.close()) }()
	if !s.noLab {
		check(t, m.labUp(s.labFlags...))
	}
	s.run(t, m, "default", m.kubeconfig())
}

func (s script) runInNamespace(t *testing.T, m *machine) {
	namespace := strings.ReplaceAll(s.name, "_", "-")
	_, err := m.run("kubectl", "create", "namespace", namespace)
	check(t, err)
	defer func() {
		_, err := m.run("kubectl", "delete", "namespace", namespace, "--wait=false", "--ignore-not-found")
		check(t, err)
	}()
	if *external {
		_, err = m.run("kubectl", "wait", "--for=create", "serviceaccount/default", "--namespace", namespace)
		check(t, err)
	}
	config, err := clientcmd.LoadFromFile(m.kubeconfig())
	check(t, err)
	config.Contexts[config.CurrentContext].Namespace = namespace
	kubeconfig := filepath.Join(m.dir, namespace+".kubeconfig")
	check(t, clientcmd.WriteToFile(*config, kubeconfig))
	s.run(t, m, namespace, kubeconfig)
}

func (s script) run(t *testing.T, m *machine, namespace, kubeconfig string) {
	defer func() {
		if t.Failed() {
			t.Log(m.diagnose(namespace))
		}
	}()
	testscript.RunT(sameGoroutine{t}, testscript.Params{
		Files:     []string{s.file},
		Deadline:  deadline(),
		Cmds:      commands,
		Condition: condition,
		Setup: func(env *testscript.Env) error {
			env.Values[failKey{}] = t.Error
			env.Vars = append(append(env.Vars, m.env()...),
				"KUBECONFIG="+kubeconfig, "HOME="+env.WorkDir, "NS="+namespace,
				"NODE1=10.77.0.11", "NODE2=10.77.0.12", "NODE3=10.77.0.13", "MACHINE=10.77.0.1",
				"REGISTRY="+openRegistry, "PRIVATE_REGISTRY="+privateRegistry,
				"REGISTRY_USER="+registryUser, "REGISTRY_PASSWORD="+registryPassword,
				"REPO="+repository, "IMAGES="+imageArchive)
			return nil
		},
	})
}

// sameGoroutine keeps testscript on the caller's goroutine, and so in its network namespace.
type sameGoroutine struct{ *testing.T }

func (t sameGoroutine) Run(_ string, script func(testscript.T)) { script(t) }
func (sameGoroutine) Parallel()                                 {}
func (sameGoroutine) Verbose() bool                             { return testing.Verbose() }

func condition(name string) (bool, error) {
	switch name {
	case "coracle":
		return !*external, nil
	case "long":
		return *long, nil
	}
	return false, fmt.Errorf("there is no condition %q", name)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
