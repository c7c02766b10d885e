package preflight

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// HelperName is the name under which the agent's program checks its machine:
// it reads Options from standard input, and prints Findings.
const HelperName = "coracle-check"

const agentProgram = "coracle-agent"

// Options says what the machine is to do.
type Options struct {
	Server, Node bool
	// Installed says that Coracle runs here already, so that its ports are taken.
	Installed bool
	// ServerAddress is the host, or the host and API port, of the server that the machine joins.
	ServerAddress string
	// Ranges are the pod range and the Service range. Nil means the defaults.
	Ranges []netip.Prefix
	// Runtime is the OCI runtime. Empty means crun or runc.
	Runtime string
	// APIPort is this server's. Zero means the default.
	APIPort uint16
	// DataDir need not exist yet. Empty means the default.
	DataDir string
}

// Machine checks this machine, and changes nothing on it.
func Machine(ctx context.Context, options Options) Findings {
	if runtime.GOOS != "linux" {
		return Fault(Fatal, "system", "servers and nodes need Linux", "run this in a Linux VM")
	}
	if os.Geteuid() != 0 {
		return Fault(Fatal, "system", "checking the machine needs root", "run it with sudo")
	}
	findings, err := askAgent(ctx, options)
	if err != nil {
		return Fault(Fatal, "programs", fmt.Sprintf("cannot run %s: %v", agentProgram, err), "install all of Coracle's programs from one release, in one folder")
	}
	return findings
}

func askAgent(ctx context.Context, options Options) (findings Findings, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	request, err := json.Marshal(options)
	if err != nil {
		return nil, err
	}
	helper := exec.CommandContext(ctx, filepath.Join(filepath.Dir(self), agentProgram))
	helper.Args, helper.Stdin, helper.Stderr = []string{HelperName}, bytes.NewReader(request), os.Stderr
	answer, err := helper.Output()
	if err == nil {
		err = json.Unmarshal(answer, &findings)
	}
	return findings, err
}
