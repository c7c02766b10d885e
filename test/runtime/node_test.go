package runtime

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	mediatypes "github.com/google/go-containerregistry/pkg/v1/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/logs"
	"coracle/agent/runtime"
	"coracle/internal/must"
)

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// layer holds files, and a symbolic link for each text that starts with "->".
func layer(files map[string]string) v1.Layer {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		text := files[path]
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			must.Do(archive.WriteHeader(&tar.Header{Name: path, Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		must.Do(archive.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(text))}))
		must.Get(io.WriteString(archive, text))
	}
	must.Do(archive.Close())
	return static.NewLayer(packed.Bytes(), mediatypes.DockerUncompressedLayer)
}

// busybox is an image whose shell has every command built in.
func busybox(config v1.Config, more ...v1.Layer) v1.Image {
	base := layer(map[string]string{"bin/busybox": string(must.Get(os.ReadFile("../../.tools/programs/busybox"))), "bin/sh": "->busybox"})
	return must.Get(mutate.Config(must.Get(mutate.AppendLayers(empty.Image, append([]v1.Layer{base}, more...)...)), config))
}

func archiveOf(tag string, image v1.Image) *bytes.Buffer {
	var archive bytes.Buffer
	must.Do(tarball.Write(must.Get(name.NewTag(tag)), image, &archive))
	return &archive
}

// node is a runtime with folders of its own, and the image "shell".
type node struct {
	*runtime.Runtime
	t      testing.TB
	config runtime.Config
	// stopAgent leaves everything else running.
	stopAgent func()
}

func configOf(id string) runtime.Config {
	return runtime.Config{DataDir: filepath.Join(os.Getenv(diskVariable), id), RunDir: "/run/" + id}
}

func newNode(t testing.TB, ociRuntime string) *node {
	config := configOf(rand.Text()[:8])
	config.OCIRuntime = ociRuntime
	return newNodeWith(t, config)
}

func newNodeWith(t testing.TB, config runtime.Config) *node {
	n := &node{t: t, config: config}
	n.startAgent()
	t.Cleanup(func() {
		n.removePods()
		n.stopAgent()
		n.kill("")
	})
	must.Get(n.Images.Import(t.Context(), archiveOf("shell", busybox(v1.Config{}))))
	return n
}

func (n *node) startAgent() {
	ctx, cancel := context.WithCancel(context.Background())
	n.Runtime = must.Get(runtime.Open(ctx, n.config, slog.New(slog.NewTextHandler(n.t.Output(), nil))))
	var running sync.WaitGroup
	running.Go(func() { must.Do(n.Run(ctx)) })
	n.stopAgent = func() { cancel(); running.Wait() }
}

func (n *node) removePods() {
	for _, pod := range n.Pods() {
		must.Do(n.RemovePod(context.Background(), pod))
	}
}

// kill ends the node's own processes whose command lines hold text.
func (n *node) kill(text string) {
	for _, file := range must.Get(filepath.Glob("/proc/[0-9]*/cmdline")) {
		matches := func() bool {
			line, _ := os.ReadFile(file)
			return bytes.Contains(line, []byte(n.config.RunDir+"/")) && bytes.Contains(line, []byte(text))
		}
		if matches() {
			_ = syscall.Kill(must.Get(strconv.Atoi(strings.Split(file, "/")[2])), syscall.SIGKILL)
			eventually(n.t, "the killed process ends", func() bool { return !matches() })
		}
	}
}

// launchOf runs a shell script in a new pod, where /shared is the node's run folder's.
func launchOf(rt *runtime.Runtime, config runtime.Config, image, script string) runtime.Launch {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "pod", Namespace: "default", UID: types.UID(filepath.Base(config.RunDir) + rand.Text())},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image}}},
	}
	must.Do(os.MkdirAll(config.RunDir+"/shared", 0o755))
	return runtime.Launch{
		Sandbox:   runtime.Sandbox{Pod: pod, Hostname: "pod", NetworkNamespace: "/proc/1/ns/net"},
		Container: &pod.Spec.Containers[0], Image: must.Get(rt.Images.Get(context.Background(), image)), Command: []string{"sh", "-c", script},
		Mounts: []runtime.Mount{{Source: config.RunDir + "/shared", Destination: "/shared"}},
	}
}

func (n *node) launch(script string) runtime.Launch {
	return launchOf(n.Runtime, n.config, "shell", script)
}

func (n *node) start(script string) runtime.Container {
	return must.Get(n.Start(n.t.Context(), n.launch(script)))
}

// awaitFlag is the script's side of raiseFlag.
func awaitFlag(flag string) string { return "until [ -e /shared/" + flag + " ]; do sleep 0.02; done; " }

func (n *node) raiseFlag(flag string) {
	must.Do(os.WriteFile(n.config.RunDir+"/shared/"+flag, nil, 0o644))
}

func (n *node) awaitFlag(flag string) {
	eventually(n.t, "the script raises "+flag, func() bool {
		_, err := os.Stat(n.config.RunDir + "/shared/" + flag)
		return err == nil
	})
}

func (n *node) exitOf(container runtime.Container) (exit *runtime.Exit) {
	n.t.Helper()
	eventually(n.t, "the container exits", func() bool {
		exit = n.Containers(container.PodUID)[container.Attempt].Exit
		return exit != nil
	})
	return exit
}

func (n *node) logOf(container runtime.Container) string {
	var text strings.Builder
	must.Do(n.PrintLog(n.t.Context(), container.ID, logs.Options{}, &text))
	return text.String()
}

// output runs a container to its end.
func (n *node) output(launch runtime.Launch) string {
	n.t.Helper()
	container := must.Get(n.Start(n.t.Context(), launch))
	return n.exitOf(container).Message + n.logOf(container)
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
