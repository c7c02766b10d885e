package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/chromedp/chromedp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/internal/must"
	"coracle/test/browser"
)

func (r *run) coracle(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "bin/coracle", append(args, "--kubeconfig", r.file(0, "admin.kubeconfig"))...)
}

func percentile(samples []float64, share float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(share*float64(len(samples)-1))]
}

func millisecondsSince(began time.Time) float64 { return time.Since(began).Seconds() * 1000 }

// timeWhy counts the program's own start.
func (r *run) timeWhy(ctx context.Context) {
	for _, args := range [][]string{{"why", "-A"}, {"why", "deployment/app0"}} {
		var times []float64
		for range 11 {
			began := time.Now()
			must.Do(r.coracle(ctx, args...).Run())
			times = append(times, millisecondsSince(began))
		}
		r.note(fmt.Sprintf("coracle why %s, ms", args[1]), percentile(times, 0.5))
	}
}

const (
	// untilDrawn ends with the frame after the one in which an element appears.
	untilDrawn = `new Promise(done => { const look = () => requestAnimationFrame(document.querySelector(%q) ? () => done(true) : look); look() })`
	noteFrames = `window.gaps = []; let last; const frame = at => { if (last) gaps.push(at - last); last = at; requestAnimationFrame(frame) }; requestAnimationFrame(frame)`
)

func evaluate[T any](tab context.Context, format string, args ...any) T {
	return must.Get(chromedp.Run(tab, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise)))
}

// timeDashboard times a new pod's way to the page, and the page's frames while Deployments roll.
func (r *run) timeDashboard(ctx context.Context) {
	dashboard := r.coracle(ctx, "dashboard")
	printed := bufio.NewReader(must.Get(dashboard.StdoutPipe()))
	dashboard.Stderr = os.Stderr
	must.Do(dashboard.Start())
	defer func() { _, _ = dashboard.Process.Kill(), dashboard.Wait() }()
	tab, stop, err := browser.Start(ctx)
	must.Do(err)
	defer stop()
	must.Do(chromedp.Do(tab, chromedp.Navigate(regexp.MustCompile(`http\S+`).FindString(must.Get(printed.ReadString('\n'))))))
	evaluate[bool](tab, untilDrawn, ".tile")

	var delays []float64
	for n := range 21 {
		time.Sleep(300 * time.Millisecond)
		pod, began := template(fmt.Sprint("shown", n)), time.Now()
		must.Get(r.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, metav1.CreateOptions{}))
		evaluate[bool](tab, untilDrawn, fmt.Sprintf(`.tile.ready[data-key$="/%s"]`, pod.Name))
		delays = append(delays, millisecondsSince(began))
	}
	r.note("new pod drawn as ready, median ms", percentile(delays, 0.5))
	r.note("new pod drawn as ready, worst ms", percentile(delays, 1))

	evaluate[int](tab, noteFrames)
	for n := range 10 {
		patch := `{"spec":{"template":{"metadata":{"annotations":{"rolled":"yes"}}}}}`
		must.Get(r.AppsV1().Deployments(namespace).Patch(ctx, fmt.Sprint("app", n), types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
		time.Sleep(500 * time.Millisecond)
	}
	gaps := evaluate[[]float64](tab, "gaps")
	r.note("frame while 10 Deployments roll, median ms", percentile(gaps, 0.5))
	r.note("frame while 10 Deployments roll, 95th ms", percentile(gaps, 0.95))
	if *profiles != "" {
		must.Do(os.WriteFile(filepath.Join(*profiles, "dashboard.png"), must.Get(chromedp.Run(tab, chromedp.CaptureScreenshot())), 0o644))
	}
}
