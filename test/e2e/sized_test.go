package e2e

import (
	"cmp"
	"flag"
	"os"

	"github.com/rogpeppe/go-internal/testscript"
)

var long = flag.Bool("long", false, "run the scripts at the full size that their sized commands give")

// sized sets a variable to one value in CI, and to another under -long,
// where $E2E_VARIABLE overrides it.
//
//	sized VARIABLE SHORT LONG
func init() {
	commands["sized"] = func(ts *testscript.TestScript, neg bool, args []string) {
		if neg || len(args) != 3 {
			ts.Fatalf("usage: sized VARIABLE SHORT LONG")
		}
		if ts.Setenv(args[0], args[1]); *long {
			ts.Setenv(args[0], cmp.Or(os.Getenv("E2E_"+args[0]), args[2]))
		}
	}
}
