package chaos

import (
	"context"
	"os/exec"
	"strings"
	"syscall"
)

func inShell(ctx context.Context, command, node string) *exec.Cmd {
	if !strings.Contains(command, "{}") {
		command += " {}"
	}
	// cmd.exe expands !NAME! after it has parsed the line, so it never reads the name as code.
	cmd := exec.CommandContext(ctx, "cmd.exe")
	cmd.Env = append(cmd.Environ(), "CORACLE_NODE="+node)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		CmdLine: `cmd.exe /d /v:on /s /c "` + strings.ReplaceAll(command, "{}", "!CORACLE_NODE!") + `"`,
		// In a group of its own, it is not stopped half way by the user's ^C.
		CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP,
	}
	return cmd
}
