package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"coracle/internal/must"
)

// A cluster's servers each have a network namespace, on a bridge in the caller's.
type cluster struct {
	*kubernetes.Clientset
	dir     string
	servers []*exec.Cmd
}

func address(server int) string { return fmt.Sprint("192.0.2.", 10+server) }

func shell(format string, args ...any) {
	if output, err := exec.Command("sh", "-ec", fmt.Sprintf(format, args...)).CombinedOutput(); err != nil {
		must.Do(fmt.Errorf("%w: %s", err, output))
	}
}

func (c *cluster) file(server int, name string) string {
	return filepath.Join(c.dir, fmt.Sprint("server", server), name)
}

func (c *cluster) start(ctx context.Context) {
	c.dir = must.Get(os.MkdirTemp("/var/tmp", "coracle-scale"))
	shell("ip link set lo up; ip link add hub type bridge; ip address add 192.0.2.1/24 dev hub; ip link set hub up")
	for n := range *serverCount {
		c.servers = append(c.servers, nil)
		c.launch(ctx, n)
	}
}

// launch starts a server, or starts it again, and waits until the API answers through it.
func (c *cluster) launch(ctx context.Context, n int) {
	args := []string{"--address", address(n), "--data-dir", c.file(n, ""), "--pod-range", "10.240.0.0/12"}
	if n > 0 {
		args = append(args, "--join", address(0), "--token-file", c.file(0, "server-token"))
	}
	server := exec.Command("sh", append([]string{"-c", `read -r wired; exec bin/coracle-server "$@"`, "sh"}, args...)...)
	server.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	server.Stderr = must.Get(os.OpenFile(c.file(n, "")+".log", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
	wired := must.Get(server.StdinPipe())
	must.Do(server.Start())
	c.servers[n] = server
	shell(`ip link add port%[1]d up master hub type veth peer name eth0 netns %[1]d
		nsenter -t %[1]d -n sh -ec 'ip address add %[2]s/24 dev eth0; ip link set eth0 address 02:00:00:00:00:1%[3]d; ip link set eth0 up; ip link set lo up'`, server.Process.Pid, address(n), n)
	must.Do(wired.Close())
	until(ctx, "a server", func() bool {
		config, err := clientcmd.BuildConfigFromFlags("", c.file(n, "admin.kubeconfig"))
		if err != nil {
			return false
		}
		config.QPS, config.ContentType = -1, "application/vnd.kubernetes.protobuf"
		client := kubernetes.NewForConfigOrDie(config)
		if c.Clientset == nil {
			c.Clientset = client
		}
		return client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil
	})
}

func (c *cluster) stop() {
	for n, server := range c.servers {
		_, _ = server.Process.Kill(), server.Wait()
		for line := range strings.Lines(string(must.Get(os.ReadFile(c.file(n, "") + ".log")))) {
			if !strings.Contains(line, "level=INFO") {
				fmt.Fprint(os.Stderr, line)
			}
		}
	}
	shell("ip link del hub")
	must.Do(os.RemoveAll(c.dir))
}

// usage sums the servers' CPU time and their highest resident memory.
func (c *cluster) usage() (cpuSeconds, mebibytes float64) {
	for _, server := range c.servers {
		process := must.Get(procfs.NewProc(server.Process.Pid))
		cpuSeconds += must.Get(process.Stat()).CPUTime()
		mebibytes += float64(must.Get(process.NewStatus()).VmHWM) / (1 << 20)
	}
	return cpuSeconds, mebibytes
}

// profile keeps one of the active server's profiles, if asked to.
func (c *cluster) profile(ctx context.Context, file, kind string) {
	if *profiles == "" {
		return
	}
	if data, err := c.RESTClient().Get().RequestURI("/debug/pprof/" + kind).DoRaw(ctx); err == nil { // the run may end first
		must.Do(os.WriteFile(filepath.Join(*profiles, file), data, 0o644))
	}
}

func until(ctx context.Context, what string, done func() bool) {
	if err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 3*time.Minute, true, func(context.Context) (bool, error) { return done(), nil }); err != nil {
		must.Do(fmt.Errorf("waiting for %s: %w", what, err))
	}
}
