package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// programs names what the platform gets: a laptop has only the command.
func (r release) programs() []string {
	if r.os == "linux" {
		return []string{"coracle", "coracle-server", "coracle-agent"}
	}
	return []string{"coracle"}
}

func (r release) build(into string) error {
	kubectl, err := kubectlStamps()
	if err != nil {
		return err
	}
	flags := "-s -w -X coracle/internal/version.Coracle=v" + r.version
	// Git refuses a clone that belongs to another user, as it does under sudo.
	args := []string{"build", "-buildvcs=false", "-o", into + string(filepath.Separator), "-ldflags=" + flags, "-ldflags=./cmd/coracle=" + flags + kubectl}
	for _, program := range r.programs() {
		args = append(args, "./cmd/"+program)
	}
	build := exec.Command("go", args...)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+r.os, "GOARCH="+r.arch)
	build.Stdout, build.Stderr = os.Stdout, os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("build for %s/%s: %w", r.os, r.arch, err)
	}
	return nil
}

// kubectlStamps has the built-in kubectl report the release of its library: v0.37.2 is kubectl 1.37.2.
func kubectlStamps() (string, error) {
	list := exec.Command("go", "list", "-m", "-f", "{{.Version}}", "k8s.io/kubectl")
	list.Stderr = os.Stderr
	library, err := list.Output()
	if err != nil {
		return "", fmt.Errorf("find kubectl's version: %w", err)
	}
	release := strings.TrimPrefix(strings.TrimSpace(string(library)), "v0.")
	minor, _, _ := strings.Cut(release, ".")
	return fmt.Sprintf(" -X %[1]s.gitVersion=v1.%[2]s -X %[1]s.gitMajor=1 -X %[1]s.gitMinor=%[3]s", "k8s.io/component-base/version", release, minor), nil
}
