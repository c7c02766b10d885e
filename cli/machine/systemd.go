package machine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"coracle/internal/readiness"
)

// The units in packaging/systemd. Only the first two are enabled; the agent's brings up the others.
const (
	serverUnit     = "coracle-server"
	agentUnit      = "coracle-agent"
	drainUnit      = "coracle-drain"
	containersUnit = "coracle-containers"
)

// errStillTrying marks a wait that was given up, for a unit that has not failed.
var errStillTrying = errors.New("it goes on trying")

// run returns what a program prints. Its failure is the last line that it wrote.
func run(ctx context.Context, program string, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, program, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(bytes.TrimSpace(exit.Stderr)) > 0 {
		err = errors.New(strings.ReplaceAll(string(bytes.TrimSpace(exit.Stderr)), "\n", "; "))
	}
	return strings.TrimSpace(string(output)), err
}

func systemctl(ctx context.Context, args ...string) error {
	if _, err := run(ctx, "systemctl", args...); err != nil {
		return fmt.Errorf("systemctl %s: %w", strings.Join(args, " "), err)
	}
	return nil
}

func properties(ctx context.Context, unit string) (map[string]string, error) {
	text, err := run(ctx, "systemctl", "show", "--property=LoadState,UnitFileState,ActiveState,StatusText,NRestarts", unit)
	values := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[name] = value
	}
	return values, err
}

// isEnabled fails for a unit that could not be started.
func isEnabled(ctx context.Context, name string) (bool, error) {
	unit, err := properties(ctx, name)
	if err != nil || unit["LoadState"] == "" {
		return false, errors.New("this machine does not run systemd; start coracle-server and coracle-agent yourself, or try `sudo coracle lab up`")
	}
	if unit["LoadState"] != "loaded" {
		return false, fmt.Errorf("the unit %s.service is %s; install Coracle's package, or run `sudo make install`", name, unit["LoadState"])
	}
	return unit["UnitFileState"] == "enabled", nil
}

// bringUp has a unit run now and after every boot, and returns once it serves. A unit that
// serves already is left alone, unless it must be restarted.
func bringUp(ctx context.Context, unit string, restart bool) error {
	before, err := properties(ctx, unit)
	if err != nil {
		return err
	}
	verb, began := "start", time.Now()
	if restart || before["StatusText"] != readiness.Serving {
		verb = "restart"
	}
	if err := systemctl(ctx, "enable", unit); err != nil {
		return err
	}
	if err := systemctl(ctx, verb, unit); err != nil && ctx.Err() == nil {
		return lastWords(ctx, unit, began, err)
	}
	return awaitServing(ctx, unit, began)
}

// awaitServing is for a unit that counts as started while it still waits for another machine.
func awaitServing(ctx context.Context, unit string, began time.Time) error {
	var restarts, status string
	for ctx.Err() == nil {
		now, err := properties(ctx, unit)
		if ctx.Err() != nil {
			break
		}
		restarts, status = cmp.Or(restarts, now["NRestarts"]), now["StatusText"]
		switch {
		case err != nil:
			return err
		case now["ActiveState"] != "active" || now["NRestarts"] != restarts:
			return lastWords(ctx, unit, began, errors.New("it has stopped"))
		case status == readiness.Serving:
			return nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second / 2):
		}
	}
	return fmt.Errorf("%s is still %s, and %w; `journalctl -u %[1]s` says why, and `coracle reset` stops it", unit, cmp.Or(status, "starting"), errStillTrying)
}

// lastWords returns the line with which a unit's program gave up, or else the given cause.
func lastWords(ctx context.Context, unit string, since time.Time, cause error) error {
	_, _ = run(ctx, "journalctl", "--sync") // without it the line may only be missed
	line, _ := run(ctx, "journalctl", "--quiet", "--identifier="+unit, "--priority=crit", "--lines=1", "--output=cat", "--since=@"+strconv.FormatInt(since.Unix(), 10))
	if line != "" {
		return errors.New(line)
	}
	return fmt.Errorf("%s did not start; `journalctl -u %[1]s` says why: %w", unit, cause)
}
