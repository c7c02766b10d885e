//go:build unix

package chaos

import (
	"context"
	"os/exec"
	"strings"
	"syscall"
)

func inShell(ctx context.Context, command, node string) *exec.Cmd {
	// The name goes in as an argument, so that the shell never reads it as code.
	script := strings.ReplaceAll(command, "{}", `"$1"`)
	if script == command {
		script += ` "$1"`
	}
	cmd := exec.CommandContext(ctx, "sh", "-c", script, "sh", node)
	// In a group of its own, it is not stopped half way by the user's ^C.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}
