package runtime

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"coracle/agent/runtime"
	"coracle/internal/must"
)

func TestContainersOutliveAgentAndContainerd(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	const lines = 100_000
	logger := n.start(awaitFlag("down") + fmt.Sprintf("yes %099d | head -n %d; touch /shared/printed; sleep 1000", 0, lines))
	finisher := n.start(awaitFlag("down") + "exit 9")
	n.stopAgent()
	n.kill("--config")
	n.raiseFlag("down")
	n.awaitFlag("printed")

	n.startAgent()
	eventually(t, "every line is in the log", func() bool { return len(n.logOf(logger)) == 100*lines })
	adopted := n.Containers(logger.PodUID)[0]
	if adopted.ID != logger.ID || adopted.Exit != nil || !adopted.StartedAt.Equal(logger.StartedAt) {
		t.Errorf("started %+v, adopted %+v", logger, adopted)
	}
	expect(t, "an exit that nobody saw", n.exitOf(finisher).Code, 9)
	must.Do(n.StopPod(t.Context(), finisher.PodUID))
	n.stopAgent()
	n.startAgent()
	expect(t, "a recorded exit", n.exitOf(finisher).Code, 9)
}

func TestKilledHelpersAreReplaced(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	container := n.start("echo before; " + awaitFlag("killed") + "echo after; sleep 1000")
	eventually(t, "the first line is stored", func() bool { return n.logOf(container) != "" })
	n.kill("--config")
	n.kill("keep-logs")
	n.raiseFlag("killed")
	eventually(t, "logging resumes", func() bool { return n.logOf(container) == "before\nafter\n" })
	expect(t, "a new container's output", n.output(n.launch("echo new")), "new\n")
	expect(t, "exit of the old one", n.Containers(container.PodUID)[0].Exit, nil)

	n.kill("containerd-shim")
	if exit := n.exitOf(container); exit.Code == 0 {
		t.Errorf("a container that lost its shim ended with %+v", exit)
	}
	expect(t, "output under a new shim", n.output(n.launch("echo new")), "new\n")
	n.removePods()
	n.expectNothingLeft()
}

// churn is an agent that starts and removes pods until it is killed.
func churn() error {
	ctx, config := context.Background(), configOf(os.Args[1])
	rt := must.Get(runtime.Open(ctx, config, slog.New(slog.DiscardHandler)))
	for _, pod := range rt.Pods() {
		go func() { must.Do(rt.RemovePod(ctx, pod)) }()
	}
	for worker := range 3 {
		go func() {
			for {
				launch := launchOf(rt, config, "shell", "sleep 1000")
				launch.Pod.Spec.ShareProcessNamespace = new(worker == 0)
				must.Get(rt.Start(ctx, launch))
				fmt.Println("started")
				must.Do(rt.RemovePod(ctx, launch.Pod.UID))
			}
		}()
	}
	return rt.Run(ctx)
}

func TestKilledAgentLeaksNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	n.stopAgent()
	random := rand.New(rand.NewPCG(1, 2))
	for range 15 {
		agent := exec.Command(os.Args[0], filepath.Base(n.config.RunDir))
		agent.Env, agent.Stderr = append(os.Environ(), stageVariable+"=churn"), t.Output()
		progress := bufio.NewScanner(must.Get(agent.StdoutPipe()))
		must.Do(agent.Start())
		if !progress.Scan() {
			t.Error("the agent could start no pod")
		}
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		_ = agent.Process.Kill()
		_ = agent.Wait()
	}
	n.startAgent()
	n.removePods()
	n.expectNothingLeft()
}

func (n *node) expectNothingLeft() {
	var left []string
	defer func() { expect(n.t, "left", strings.Join(left, "\n"), "") }()
	eventually(n.t, "nothing is left", func() bool {
		left = nil
		run, pod := n.config.RunDir, "/coracle/pod"+filepath.Base(n.config.RunDir)+"*"
		for _, pattern := range []string{
			n.config.DataDir + "/containers/*", run + "/containers/*", run + "/sandboxes/*", run + "/containerd/oci/coracle/*",
			run + "/containerd/io.containerd.runtime.v2.task/coracle/*", "/sys/fs/cgroup" + pod, "/sys/fs/cgroup/*" + pod,
			"/sys/fs/cgroup/coracle/init-" + filepath.Base(run) + "*", "/sys/fs/cgroup/*/coracle/init-" + filepath.Base(run) + "*",
		} {
			left = append(left, must.Get(filepath.Glob(pattern))...)
		}
		left = append(left, strings.Fields(string(must.Get(exec.Command("ctr", "-a", run+"/containerd/containerd.sock", "-n", "coracle", "containers", "list", "-q").Output())))...)
		left = slices.DeleteFunc(left, func(path string) bool { return filepath.Base(path) == "anchor" })
		return len(left) == 0
	})
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	n, pulled := smallNode(t, "size=32m")
	must.Get(n.Images.Import(t.Context(), archiveOf("app", versioned("new"))))

	line := strings.Repeat("x", 1023) + "\n"
	flood := n.start(fmt.Sprintf("yes %s | head -n 40000; touch /shared/printed; ", line[:1023]) + awaitFlag("freed") + "echo; echo last")
	n.awaitFlag("printed")
	n.FreeDisk(t.Context(), time.Now())
	n.raiseFlag("freed")
	expect(t, "exit code", n.exitOf(flood).Code, 0)
	text := n.logOf(flood)
	if !strings.Contains(text, "bytes of output were lost: no space left on device\n") || !strings.HasSuffix(text, "\nlast\n") {
		t.Errorf("besides whole lines, the log holds %q", strings.ReplaceAll(text, line, ""))
	}

	must.Do(n.RemovePod(t.Context(), flood.PodUID))
	disk := n.disk()
	must.Do(os.WriteFile(n.config.DataDir+"/ballast", make([]byte, int64(disk.Bavail)*disk.Bsize-2<<20), 0o600))
	n.FreeDisk(t.Context(), time.Now().Add(time.Hour))
	n.expectRemoved(t, pulled)
	expect(t, "the imported image", n.versionOf("app"), "new")
}
