// Package e2e runs the scripts in testdata against real labs, with stock
// kubectl. docs/testing.md says how to write one.
package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

// scratchVariable names the folder that holds the labs. It is set only in the inner process.
const scratchVariable = "CORACLE_E2E_SCRATCH"

var (
	repository, _ = filepath.Abs("../..")
	imageArchive  = filepath.Join(repository, ".tools/images.tar")
	scratch       = os.Getenv(scratchVariable)

	external    = flag.Bool("external", false, "run only the portable scripts, on the cluster of $KUBECONFIG")
	transcripts = flag.String("transcripts", "", "write what the record command sees to this `folder`")
)

// TestMain builds the product, then runs the tests in a second process that has
// no network. The first stays to remove the labs, however the second ends.
func TestMain(m *testing.M) {
	// Scripts mostly wait, so more of them than cores can run. A -parallel flag overrides this.
	_ = flag.Set("test.parallel", fmt.Sprint(min(2*runtime.NumCPU(), 8)))
	flag.Parse()
	if scratch != "" {
		os.Exit(m.Run())
	}
	if err := supervise(); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func supervise() (err error) {
	if os.Geteuid() != 0 {
		return errors.New("these tests need root; run `sudo make test`")
	}
	os.Setenv("PATH", fmt.Sprintf("%s/bin:%[1]s/.tools/bin:%s:/usr/sbin:/sbin", repository, os.Getenv("PATH")))
	if _, err := os.Stat(filepath.Join(repository, ".tools/bin/kubectl")); err != nil {
		if _, err := run(nil, filepath.Join(repository, "scripts/install.sh"), "test"); err != nil {
			return err
		}
	}
	if _, err := run(nil, "make", "-s", "-C", repository, "build", "images", ".tools/extensions", "prometheus-image"); err != nil {
		return err
	}
	// Not in /tmp, which may be memory or too small for the hosts' disks.
	if scratch, err = os.MkdirTemp("/var/tmp", "coracle-e2e-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, removeLabs()) }()

	// ^C and go test's time-out end the inner process only.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT)
	inner := exec.Command("/proc/self/exe", os.Args[1:]...)
	inner.Env, inner.Stdout, inner.Stderr = append(os.Environ(), scratchVariable+"="+scratch), os.Stdout, os.Stderr
	if !*external {
		inner.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	}
	if err := inner.Start(); err != nil {
		return err
	}
	go func() { _ = inner.Process.Signal(<-signals) }()
	return inner.Wait()
}

// removeLabs takes down what the tests left. Their network namespaces are gone,
// which `lab down` sees a moment later.
func removeLabs() error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		records, _ := filepath.Glob(filepath.Join(scratch, "*/labs/*/lab.json"))
		if len(records) == 0 {
			return os.RemoveAll(scratch)
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("labs are left: %q", records)
		}
		for _, record := range records {
			if err := removeAbandoned(filepath.Dir(record)); err != nil {
				return err
			}
		}
	}
}

func removeAbandoned(labFolder string) error {
	name, _, _ := strings.Cut(filepath.Base(labFolder), ".")
	_, err := run([]string{"CORACLE_LAB_DIR=" + filepath.Dir(labFolder)}, "unshare", "--net", "coracle", "lab", "down", "--name", name)
	return err
}

// run returns a command's output, which is also in the error.
func run(env []string, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return string(output), err
}
