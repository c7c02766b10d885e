// Package readiness tells systemd how far the program has come. Without systemd it does nothing.
package readiness

import (
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// Serving is the status of a program that does its job.
const Serving = "serving"

// patience bounds how long a machine's boot waits for other machines, which may be off.
const patience = 20 * time.Second

// Waiting says that the program has done its own part, and needs another machine. If that takes
// long, it counts as started all the same, and its status goes on saying what it waits for.
func Waiting(status string) {
	notify("STATUS=" + status)
	time.AfterFunc(patience, func() { notify(daemon.SdNotifyReady) })
}

// Ready says that the program does its job.
var Ready = sync.OnceFunc(func() { notify("STATUS=" + Serving + "\n" + daemon.SdNotifyReady) })

func notify(state string) {
	_, _ = daemon.SdNotify(false, state) // systemd itself reports a start that it never hears of
}
