// Package browser starts a headless Chromium for tests and benchmarks.
package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/chromedp/chromedp"
	"golang.org/x/sys/unix"
)

// Start returns the tab of a browser that runs until stop, in the calling thread's network namespace.
func Start(ctx context.Context) (tab context.Context, stop func(), err error) {
	enter, err := exec.LookPath("nsenter")
	if err != nil {
		return nil, nil, err
	}
	namespace := fmt.Sprintf("--net=/proc/%d/task/%d/ns/net", os.Getpid(), unix.Gettid())
	ctx, release := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) { cmd.Path, cmd.Args = enter, append([]string{enter, namespace}, cmd.Args...) }))...)
	tab, closeTab := chromedp.NewContext(ctx)
	stop = func() {
		closeTab()
		release()
	}
	if err := chromedp.Do(tab, chromedp.EmulateViewport(1440, 860)); err != nil {
		stop()
		return nil, nil, err
	}
	return tab, stop, nil
}
