package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// machine is what a script takes for its computer: a network namespace with no
// route out, a folder for labs, a kubeconfig and, with a lab, registries.
type machine struct {
	dir        string
	registries []io.Closer
}

// newMachine sets up the network namespace of the calling thread.
func newMachine() (*machine, error) {
	dir, err := os.MkdirTemp(scratch, "machine")
	if err != nil {
		return nil, err
	}
	m := &machine{dir: dir}
	if *external {
		return m, os.Symlink(os.Getenv("KUBECONFIG"), m.kubeconfig())
	}
	_, err = m.run("ip", "link", "set", "lo", "up")
	return m, err
}

// newPrivateMachine moves the calling goroutine, and so the programs that it
// starts and the sockets that it opens, to a new network namespace for good.
func newPrivateMachine() (*machine, error) {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, err
	}
	return newMachine()
}

func (m *machine) kubeconfig() string { return filepath.Join(m.dir, "kubeconfig") }

func (m *machine) env() []string {
	return []string{
		"CORACLE_LAB_DIR=" + filepath.Join(m.dir, "labs"),
		"KUBECONFIG=" + m.kubeconfig(),
		"KUBECACHEDIR=" + filepath.Join(m.dir, "cache"),
		"NO_PROXY=*", "SUDO_UID=",
	}
}

func (m *machine) run(program string, args ...string) (string, error) {
	return run(m.env(), program, args...)
}

// labUp starts the lab named "lab", with the test images on it.
func (m *machine) labUp(flags ...string) error {
	if err := m.startRegistries(); err != nil {
		return err
	}
	up := []string{"lab", "up", "--agent-config", filepath.Join(repository, "test/e2e/testdata/agent.yaml")}
	if _, err := m.run("coracle", append(up, flags...)...); err != nil {
		return err
	}
	_, err := m.run("coracle", "image", "import", imageArchive)
	return err
}

var goCrash = regexp.MustCompile(`(?m)^(panic|fatal error): (.*\n){1,30}`)

// close removes the labs of the machine's own namespace; TestMain finds any
// others. It reports a crash, which a script may not notice: hosts restart their programs.
func (m *machine) close() error {
	var errs []error
	for _, registry := range m.registries {
		errs = append(errs, registry.Close())
	}
	labs, _ := os.ReadDir(filepath.Join(m.dir, "labs"))
	for _, lab := range labs {
		name, _, _ := strings.Cut(lab.Name(), ".")
		logs, _ := m.run("coracle", "lab", "logs", "--name", name)
		if crash := goCrash.FindString(logs); crash != "" {
			errs = append(errs, fmt.Errorf("a program of lab %q crashed:\n%s", name, crash))
		}
		_, err := m.run("coracle", "lab", "down", "--name", name)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// diagnose describes the cluster to the reader of a failed test.
func (m *machine) diagnose(namespace string) string {
	kubectl := "kubectl --request-timeout=10s --namespace=" + namespace
	commands := []string{kubectl + " get nodes,all,pvc -o wide", kubectl + " get events"}
	if !*external {
		commands = append(commands, "coracle lab status", "coracle lab logs --tail=25")
	}
	var report strings.Builder
	for _, command := range commands {
		words := strings.Fields(command)
		output, _ := m.run(words[0], words[1:]...)
		fmt.Fprintf(&report, "\n$ %s\n%s", command, output)
	}
	return report.String()
}
