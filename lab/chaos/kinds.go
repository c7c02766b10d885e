package chaos

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// CommandKind switches nodes off and on with the user's shell commands.
func CommandKind(nodes []string, kill, start string) Kind {
	return Kind{"kill-node", nodes, shellCommand(kill), shellCommand(start), "start", nil}
}

const commandTimeout = 10 * time.Minute

// shellCommand runs a command with the node's name in place of {}, or else at its end.
func shellCommand(command string) func(context.Context, string) error {
	return func(ctx context.Context, node string) error {
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		cmd := inShell(ctx, command, node)
		// A command that starts a VM may leave it holding the output open.
		cmd.WaitDelay = time.Second
		if output, err := cmd.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			return fmt.Errorf("`%s` on %s: %w: %s", command, node, err, strings.TrimSpace(string(output)))
		}
		return nil
	}
}
