package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// record is exec, and also adds the output to the transcript that `make compare` diffs.
//
//	[!] record PROGRAM ARGS...
func record(ts *testscript.TestScript, neg bool, args []string) {
	if len(args) == 0 {
		ts.Fatalf("usage: record PROGRAM ARGS...")
	}
	if err := ts.Exec(args[0], args[1:]...); (err != nil) != neg {
		ts.Fatalf("unexpected result: %v", err)
	}
	if *transcripts == "" {
		return
	}
	transcript, err := os.OpenFile(filepath.Join(*transcripts, ts.Name()), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	ts.Check(err)
	defer transcript.Close()
	entry := fmt.Sprintf("$ %s\n%s%s", strings.Join(args, " "), ts.ReadFile("stdout"), ts.ReadFile("stderr"))
	_, err = fmt.Fprintln(transcript, normalise(entry))
	ts.Check(err)
}

// generated is the alphabet of generated names.
const generated = `[bcdfghjklmnpqrstvwxz2456789]`

// incidentals are the things that differ between two runs on one cluster.
var incidentals = []struct {
	pattern     *regexp.Regexp
	placeholder string
}{
	{regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`), "UID"},
	{regexp.MustCompile(`\b[0-9a-f]{64}\b`), "DIGEST"},
	{regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|\w{3}, \d\d \w{3} \d{4} [\d:]+ [-+]\d{4}`), "TIME"},
	{regexp.MustCompile(`(?m)^([IWE])\d{4} [\d:.]+ +\d+ `), "$1 "},
	{regexp.MustCompile(`\b10(\.\d+){3}\b`), "IP"},
	{regexp.MustCompile(`\b3[0-2]\d{3}/`), "NODEPORT/"},
	{regexp.MustCompile(`\bnode\d\b`), "NODE"},
	{regexp.MustCompile(`([-=])` + generated + `{8,10}\b`), "${1}HASH"},
	{regexp.MustCompile(`-` + generated + `{5}\b`), "-SUFFIX"},
	{regexp.MustCompile(`(?m)(  |\()(?:\d+m)?\d+[sm]( |$)`), "${1}AGE$2"},
	{regexp.MustCompile(`(resourceVersion"?: )"\d+"`), "${1}N"},
	{regexp.MustCompile(`(\S) {2,}`), "$1  "},
}

func normalise(text string) string {
	for _, incidental := range incidentals {
		text = incidental.pattern.ReplaceAllString(text, incidental.placeholder)
	}
	return text
}
