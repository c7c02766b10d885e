package runtime

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/pkg/apparmor"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"coracle/agent/runtime"
	"coracle/agent/usage"
	"coracle/internal/must"
)

func TestContainers(t *testing.T) {
	for _, ociRuntime := range []string{"crun", "runc"} {
		t.Run(ociRuntime, func(t *testing.T) {
			t.Parallel()
			shared := newNode(t, ociRuntime)
			for name, test := range map[string]func(*testing.T, *node){
				"stop": testStop, "start error": testStartError, "image settings": testImageSettings, "mounts": testMounts,
				"exec": testExec, "terminal": testTerminal, "seccomp": testSeccomp, "usage": testUsage, "limits": testLimits, "apparmor": testAppArmor,
			} {
				t.Run(name, func(t *testing.T) {
					n := *shared
					n.t = t
					test(t, &n)
				})
			}
		})
	}
}

func testStop(t *testing.T, n *node) {
	must.Get(n.Images.Import(t.Context(), archiveOf("polite", busybox(v1.Config{StopSignal: "SIGUSR1"}))))
	launch := launchOf(n.Runtime, n.config, "polite", `trap "exit 5" USR1; echo ready; while :; do sleep 0.02; done`)
	polite, deaf := must.Get(n.Start(t.Context(), launch)), n.start("sleep 1000")
	expect(t, "a repeated start", must.Get(n.Start(t.Context(), launch)).ID, polite.ID)
	eventually(t, "the trap is set", func() bool { return n.logOf(polite) != "" })
	must.Do(n.Stop(t.Context(), polite.ID, time.Hour))
	expect(t, "exit code after the image's signal", n.exitOf(polite).Code, 5)
	must.Do(n.Stop(t.Context(), deaf.ID, 10*time.Millisecond))
	expect(t, "exit code after the grace", n.exitOf(deaf).Code, 137)

	// The first signal finds no handler, and the kernel drops it.
	late := n.start(`echo begun; sleep 0.3; trap "exit 6" TERM; while :; do sleep 0.02; done`)
	eventually(t, "the shell begins", func() bool { return n.logOf(late) != "" })
	must.Do(n.Stop(t.Context(), late.ID, 20*time.Second))
	expect(t, "exit code of a container that was stopped as it started", n.exitOf(late).Code, 6)

	must.Do(n.StopPod(t.Context(), polite.PodUID))
	expect(t, "log of a stopped pod", must.Get(n.LogTail(t.Context(), polite.ID, 1, 4)), "ady\n")
}

func testStartError(t *testing.T, n *node) {
	launch := n.launch("")
	launch.Command = []string{"missing"}
	exit := n.exitOf(must.Get(n.Start(t.Context(), launch)))
	if exit.Reason != "StartError" || !strings.Contains(exit.Message, "missing") {
		t.Errorf("exit is %+v", exit)
	}

	launch = n.launch("true")
	launch.Pod.Spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "kernel.no_such_setting", Value: "1"}}}
	_, err := n.Start(t.Context(), launch)
	if _, is := errors.AsType[*runtime.ConfigError](err); !is || !strings.Contains(err.Error(), "on the node") {
		t.Errorf("a machine-wide sysctl gave %v", err)
	}
	expect(t, "runs after an error", len(n.Containers(launch.Pod.UID)), 0)
}

func testImageSettings(t *testing.T, n *node) {
	must.Get(n.Images.Import(t.Context(), archiveOf("database", busybox(
		v1.Config{User: "db", WorkingDir: "/data", Env: []string{"A=image", "B=image"}, Volumes: map[string]struct{}{"/data": {}}},
		layer(map[string]string{
			"data/seed": "seed\n", "etc/passwd": "->/accounts", "accounts": "db:x:70:71::/var/db:/bin/sh\n", "etc/group": "staff:x:50:db\n",
		})))))
	launch := launchOf(n.Runtime, n.config, "database", "id -u; id -G; echo $HOME $PWD $A $B $HOSTNAME; cat seed")
	launch.Env = []string{"B=pod"}
	expect(t, "output", n.output(launch), "70\n71 50\n/var/db /data image pod pod\nseed\n")

	launch = launchOf(n.Runtime, n.config, "database", "touch /data/new && ! touch /new 2>/dev/null && ls /data | xargs")
	launch.Container.SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(0)), ReadOnlyRootFilesystem: new(true)}
	expect(t, "a volume under a read-only root", n.output(launch), "new seed\n")
}

func testMounts(t *testing.T, n *node) {
	host := n.config.RunDir + "/volume"
	mountAt := func(dir string) {
		must.Do(os.MkdirAll(dir, 0o755))
		must.Do(unix.Mount("test", dir, "tmpfs", 0, ""))
		must.Do(os.WriteFile(dir+"/mounted", nil, 0o644))
	}
	mountAt(host)
	mountAt(host + "/early")
	launch := n.launch(awaitFlag("mounted") + "ls /*/late/mounted; touch /follows/early/a && ! touch /sealed/early/b 2>/dev/null && echo sealed")
	launch.Mounts = append(launch.Mounts,
		runtime.Mount{Source: host, Destination: "/follows", ReadOnly: true, Propagation: corev1.MountPropagationHostToContainer},
		runtime.Mount{Source: host, Destination: "/sealed", ReadOnly: true, RecursiveReadOnly: true})
	must.Get(n.Start(t.Context(), launch))
	mountAt(host + "/late")
	n.raiseFlag("mounted")
	expect(t, "output", n.output(launch), "/follows/late/mounted\nsealed\n")

	launch = n.launch("mkdir /both/back && mount -t tmpfs test /both/back && touch /both/back/mounted")
	launch.Container.SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	launch.Mounts = []runtime.Mount{{Source: host, Destination: "/both", Propagation: corev1.MountPropagationBidirectional}}
	expect(t, "output", n.output(launch), "")
	must.Get(os.Stat(host + "/back/mounted"))

	must.Do(unix.Mount("", host, "", unix.MS_PRIVATE, ""))
	launch.Attempt++
	if _, err := n.Start(t.Context(), launch); err == nil || !strings.HasSuffix(err.Error(), "mount --make-rshared "+host) {
		t.Errorf("propagation from a private mount gave %v", err)
	}
}

// stalledWriter takes nothing until the process is gone, and the shim would have given up.
type stalledWriter struct{ bytes int }

func (w *stalledWriter) Write(data []byte) (int, error) {
	if w.bytes == 0 {
		time.Sleep(2500 * time.Millisecond)
	}
	w.bytes += len(data)
	return len(data), nil
}

func testExec(t *testing.T, n *node) {
	id := n.start("sleep 1000").ID
	shell := func(script string) []string { return []string{"sh", "-c", script} }
	output, code, err := n.RunCommand(t.Context(), id, shell("seq 100000; exit 3"))
	if len(output) != 10<<10 || code != 3 || err != nil {
		t.Errorf("got %d bytes, code %d, %v", len(output), code, err)
	}

	var slow stalledWriter
	must.Get(n.Exec(t.Context(), id, shell("head -c 120000 /dev/zero"), runtime.Streams{Stdout: &slow}))
	expect(t, "bytes that reach a slow client", slow.bytes, 120000)

	running := func() bool {
		_, code, err := n.RunCommand(t.Context(), id, shell("ps | grep -q 'sleep 200[0]'"))
		return must.Get(code, err) == 0
	}
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, _, err := n.RunCommand(ctx, id, []string{"busybox", "sleep", "2000"})
		result <- err
	}()
	eventually(t, "the command starts", running)
	cancel()
	expect(t, "an abandoned command", <-result, context.Canceled)
	eventually(t, "the command is killed", func() bool { return !running() })

	output, _, err = n.RunCommand(t.Context(), id, shell("sleep 3000 & echo started"))
	expect(t, "a command that leaves a child", string(must.Get(output, err)), "started\n")
}

func testTerminal(t *testing.T, n *node) {
	id := n.start("sleep 1000").ID
	sizes := make(chan runtime.Size)
	screen, output := io.Pipe()
	go func() {
		_, err := n.Exec(t.Context(), id, []string{"sh", "-c", `await() { until [ "$(stty size 2>&1)" = "$1" ]; do sleep 0.02; done; echo "$1"; }; await "24 80"; await "50 120"`},
			runtime.Streams{Stdout: output, TTY: true, Size: runtime.Size{Width: 80, Height: 24}, Resizes: sizes})
		output.CloseWithError(err)
	}()
	first := make([]byte, len("24 80\r\n"))
	must.Get(io.ReadFull(screen, first))
	sizes <- runtime.Size{Width: 120, Height: 50}
	expect(t, "screen", string(first)+string(must.Get(io.ReadAll(screen))), "24 80\r\n50 120\r\n")
}

func testSeccomp(t *testing.T, n *node) {
	must.Do(os.MkdirAll(n.config.DataDir+"/seccomp", 0o755))
	must.Do(os.WriteFile(n.config.DataDir+"/seccomp/no-mkdir.json",
		[]byte(`{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]}`), 0o644))
	for script, profile := range map[string]*corev1.SeccompProfile{
		"mkdir /new":      {Type: corev1.SeccompProfileTypeLocalhost, LocalhostProfile: new("no-mkdir.json")},
		"unshare -U true": {Type: corev1.SeccompProfileTypeRuntimeDefault},
	} {
		launch := n.launch(script)
		launch.Pod.Spec.SecurityContext = &corev1.PodSecurityContext{SeccompProfile: profile}
		if output := n.output(launch); !strings.Contains(output, "not permitted") {
			t.Errorf("%s printed %q", script, output)
		}
	}
}

func testLimits(t *testing.T, n *node) {
	launch := n.launch("cd /sys/fs/cgroup; (cat cpu.max || cat cpu/cpu.cfs_quota_us) 2>/dev/null | cut -d' ' -f1; exec busybox dd if=/dev/zero of=/dev/null bs=200M count=1")
	launch.Container.Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse("900m"), "memory": resource.MustParse("32Mi")}
	container := must.Get(n.Start(t.Context(), launch))
	expect(t, "reason", n.exitOf(container).Reason, "OOMKilled")
	expect(t, "quota", n.logOf(container), "90000\n")
}

func testAppArmor(t *testing.T, n *node) {
	launch := n.launch("cat /proc/self/attr/current")
	launch.Container.SecurityContext = &corev1.SecurityContext{AppArmorProfile: &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeRuntimeDefault}}
	if apparmor.HostSupports() {
		expect(t, "profile", n.output(launch), "coracle-default (enforce)\n")
	} else if _, err := n.Start(t.Context(), launch); err == nil || !strings.Contains(err.Error(), "AppArmor is not enabled") {
		t.Errorf("a profile that cannot be enforced gave %v", err)
	}
}

func testUsage(t *testing.T, n *node) {
	meter := usage.NewMeter(n.Runtime)
	busy := n.start("head -c 20000000 /dev/zero >/dev/shm/held; while :; do sleep 0.02; done")
	eventually(t, "the container's use shows", func() bool {
		sample := must.Get(meter.Sample())
		for _, container := range sample.Containers {
			if used := container.Consumption; container.Pod.Uid == string(busy.PodUID) {
				return used.CpuNanocores > 0 && used.WorkingSetBytes > 20e6 && sample.Node.WorkingSetBytes > used.WorkingSetBytes
			}
		}
		return false
	})
	must.Do(n.RemovePod(t.Context(), busy.PodUID))
}

func BenchmarkStart(b *testing.B) {
	n := newNode(b, "")
	for b.Loop() {
		container := n.start("sleep 1000")
		b.StopTimer()
		must.Do(n.RemovePod(b.Context(), container.PodUID))
		// Back to back, starts would share the kernel's wait for a cgroup move.
		time.Sleep(100 * time.Millisecond)
		b.StartTimer()
	}
}
