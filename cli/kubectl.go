package cli

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"
	"k8s.io/component-base/logs"
	kubectl "k8s.io/kubectl/pkg/cmd"
	kubectlutil "k8s.io/kubectl/pkg/cmd/util"
)

// kubectlArguments recognises the command lines that belong to kubectl: `coracle
// kubectl ...`, the shell completing one, and a link to coracle named kubectl.
func kubectlArguments(args []string) ([]string, bool) {
	switch {
	case filepath.Base(args[0]) == "kubectl":
		return args[1:], true
	case len(args) > 1 && args[1] == "kubectl":
		return args[2:], true
	case len(args) > 3 && args[2] == "kubectl" && (args[1] == cobra.ShellCompRequestCmd || args[1] == cobra.ShellCompNoDescRequestCmd):
		return append([]string{args[1]}, args[3:]...), true
	}
	return nil, false
}

func runKubectl(args []string) int {
	// kubectl reads os.Args itself, for plug-ins and for --record.
	os.Args = append([]string{"kubectl"}, args...)
	_, _ = logs.GlogSetter(kubectl.GetLogVerbosity(os.Args))
	kubectlutil.CheckErr(cli.RunNoErrOutput(kubectl.NewDefaultKubectlCommand()))
	return 0
}

// kubectlCommand lists kubectl in the help. Main runs it without cobra, whose flags would mix with its own.
func kubectlCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "kubectl ...",
		Short:              "Run the built-in kubectl",
		DisableFlagParsing: true,
		Run:                func(_ *cobra.Command, args []string) { runKubectl(args) },
	}
}
