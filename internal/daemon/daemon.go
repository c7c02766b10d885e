// Package daemon is what the server and the agent share as programs: flags,
// logging, signals and the exit status.
package daemon

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"coracle/internal/version"
)

// Main parses the flags and calls run, whose context ends on SIGTERM or an
// interrupt. It exits with one line if run fails before that.
func Main(run func(context.Context, *slog.Logger) error) {
	program := flag.CommandLine.Name()
	showVersion := flag.Bool("version", false, "print the version and exit")
	flag.Parse()
	switch {
	case *showVersion:
		fmt.Println(version.Coracle)
		return
	case flag.NArg() > 0:
		fmt.Fprintf(os.Stderr, "%s takes no argument such as %q; see --help\n", program, flag.Arg(0))
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	if err := run(ctx, slog.New(slog.NewTextHandler(os.Stderr, nil))); err != nil && ctx.Err() == nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
		os.Exit(1)
	}
}
