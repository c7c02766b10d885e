// Package daemon is what the server and the agent share as programs: flags,
// logging, signals and the exit status.
package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"coracle/internal/doze"
	"coracle/internal/version"
)

// Main parses the flags and calls run, whose context ends on SIGTERM or an
// interrupt. It exits with one line if run fails before that.
func Main(run func(context.Context, *slog.Logger) error) {
	program := filepath.Base(os.Args[0])
	showVersion := pflag.Bool("version", false, "print the version and exit")
	pflag.Parse()
	switch {
	case *showVersion:
		fmt.Println(version.Coracle)
		return
	case pflag.NArg() > 0:
		fmt.Fprintf(os.Stderr, "%s takes no argument such as %q; see --help\n", program, pflag.Arg(0))
		os.Exit(2)
	}
	// The Kubernetes libraries are talkative below this level.
	klog.SetSlogLogger(newLog(slog.LevelWarn))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	go doze.Run(ctx)
	if err := run(ctx, newLog(slog.LevelInfo)); err != nil && ctx.Err() == nil {
		if logsToJournal() {
			program = priorityFatal + program
		}
		fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
		os.Exit(1)
	}
}
