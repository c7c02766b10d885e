package e2e

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// commands are what scripts can use beyond testscript's own.
var commands = map[string]func(ts *testscript.TestScript, neg bool, args []string){
	"eventually":   eventually,
	"consistently": consistently,
	"capture":      capture,
	"expand":       expand,
	"push":         push,
	"record":       record,
}

// eventually repeats a program until it meets the expectation.
//
//	eventually [-t 60s] [-is TEXT] [-m REGEXP [-n COUNT]] [-v REGEXP] [!] PROGRAM ARGS...
func eventually(ts *testscript.TestScript, neg bool, args []string) {
	e := parseExpectation(ts, neg, args, time.Minute)
	deadline := time.Now().Add(e.duration)
	for pause := 50 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		result := e.attempt(ts)
		problem := e.problemWith(result)
		if problem == "" || time.Now().After(deadline) {
			result.report(ts, problem, "still, after "+e.duration.String())
			return
		}
		time.Sleep(pause)
	}
}

// consistently repeats a program for a while, and fails if it ever misses the
// expectation. It takes eventually's flags, and -t is 2s by default.
func consistently(ts *testscript.TestScript, neg bool, args []string) {
	e := parseExpectation(ts, neg, args, 2*time.Second)
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		result := e.attempt(ts)
		problem := e.problemWith(result)
		if elapsed := time.Since(began); problem != "" || elapsed > e.duration {
			result.report(ts, problem, "after "+elapsed.Round(time.Millisecond).String())
			return
		}
	}
}

type expectation struct {
	duration        time.Duration
	exactly         *string
	present, absent *regexp.Regexp
	count           int
	fails           bool
	command         []string
}

func parseExpectation(ts *testscript.TestScript, neg bool, args []string, duration time.Duration) expectation {
	var e expectation
	pattern := func(into **regexp.Regexp) func(string) error {
		return func(text string) (err error) {
			*into, err = regexp.Compile("(?m)" + text)
			return err
		}
	}
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.DurationVar(&e.duration, "t", duration, "")
	flags.Func("is", "", func(text string) error { e.exactly = &text; return nil })
	flags.Func("m", "", pattern(&e.present))
	flags.Func("v", "", pattern(&e.absent))
	flags.IntVar(&e.count, "n", -1, "")
	ts.Check(flags.Parse(args))
	e.command = flags.Args()
	if e.fails = flags.Arg(0) == "!"; e.fails {
		e.command = e.command[1:]
	}
	if len(e.command) > 0 && e.command[0] == "exec" {
		e.command = e.command[1:]
	}
	if neg || len(e.command) == 0 || e.count >= 0 && e.present == nil {
		ts.Fatalf("usage: eventually|consistently [-t DURATION] [-is TEXT] [-m REGEXP [-n COUNT]] [-v REGEXP] [!] PROGRAM ARGS...")
	}
	return e
}

type result struct {
	stdout, stderr string
	err            error
}

// attempt sends the output to files, because ts.Exec would log that of every try.
func (e expectation) attempt(ts *testscript.TestScript) result {
	files := ts.Getenv("TMPDIR") + "/attempt"
	limit := fmt.Sprint(max(e.duration/2, 20*time.Second).Seconds())
	err := ts.Exec("sh", append([]string{"-c", `exec timeout "$@" >"$0.out" 2>"$0.err"`, files, limit}, e.command...)...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 127 && strings.HasPrefix(ts.ReadFile(files+".err"), "timeout:") {
		ts.Fatalf("there is no program %q", e.command[0])
	}
	return result{ts.ReadFile(files + ".out"), ts.ReadFile(files + ".err"), err}
}

// problemWith is empty if r meets the expectation. Patterns see both outputs, and -is only the standard one.
func (e expectation) problemWith(r result) string {
	output := r.stdout + r.stderr
	if r.stdout != "" && r.stderr != "" && !strings.HasSuffix(r.stdout, "\n") {
		output = r.stdout + "\n" + r.stderr
	}
	switch {
	case e.fails && r.err == nil:
		return "the command succeeds"
	case !e.fails && r.err != nil:
		return fmt.Sprint("the command fails: ", r.err)
	case e.exactly != nil && strings.TrimSpace(r.stdout) != *e.exactly:
		return fmt.Sprintf("the output is not %q", *e.exactly)
	case e.absent != nil && e.absent.MatchString(output):
		return fmt.Sprintf("the output matches %#q", e.absent)
	case e.present == nil:
		return ""
	}
	if found := len(e.present.FindAllString(output, -1)); found != e.count && (e.count >= 0 || found == 0) {
		return fmt.Sprintf("the output has %d matches of %#q", found, e.present)
	}
	return ""
}

// report leaves the output for the stdout and stderr commands.
func (r result) report(ts *testscript.TestScript, problem, when string) {
	fmt.Fprint(ts.Stdout(), r.stdout)
	fmt.Fprint(ts.Stderr(), r.stderr)
	if problem != "" {
		ts.Fatalf("%s, %s", when, problem)
	}
}

// capture sets a variable to a program's trimmed output, or to the last command's. It must not be empty.
//
//	capture VARIABLE [PROGRAM ARGS...]
func capture(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) == 0 {
		ts.Fatalf("usage: capture VARIABLE [PROGRAM ARGS...]")
	}
	if len(args) > 1 {
		ts.Check(ts.Exec(args[1], args[2:]...))
	}
	value := strings.TrimSpace(ts.ReadFile("stdout"))
	if value == "" {
		ts.Fatalf("there is no output to put in %s", args[0])
	}
	ts.Setenv(args[0], value)
}

var reference = regexp.MustCompile(`\$\{\w+\}`)

// expand replaces ${VARIABLE} in files, where the script has that variable.
//
//	expand FILE...
func expand(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) == 0 {
		ts.Fatalf("usage: expand FILE...")
	}
	for _, file := range args {
		text := reference.ReplaceAllStringFunc(ts.ReadFile(file), func(found string) string {
			return cmp.Or(ts.Getenv(found[2:len(found)-1]), found)
		})
		ts.Check(os.WriteFile(ts.MkAbs(file), []byte(text), 0o644))
	}
}
