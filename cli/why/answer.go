package why

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"coracle/cli/why/diagnosis"
)

// longestLine is how many characters of a log line or a reply are kept.
const longestLine = 800

// Answer is safe to print: it holds no control character.
type Answer struct {
	Subject  string              `json:"subject"`
	Findings []diagnosis.Finding `json:"findings"`
	// Notes say what is under way, intended or unchecked. None is a fault.
	Notes []string `json:"notes,omitempty"`
}

func (a *Answer) tidy() {
	lines := func(list []string) (tidied []string) {
		for _, line := range list {
			tidied = append(tidied, printable(shorten(line)))
		}
		return tidied
	}
	a.Subject, a.Notes = printable(a.Subject), lines(a.Notes)
	for i := range a.Findings {
		f := &a.Findings[i]
		f.Object, f.Problem, f.Cause, f.Fix = printable(f.Object), printable(shorten(f.Problem)), printable(shorten(f.Cause)), printable(f.Fix)
		f.Details, f.Others = lines(f.Details), lines(f.Others)
	}
}

func shorten(text string) string {
	if runes := []rune(text); len(runes) > longestLine {
		return string(runes[:longestLine]) + "..."
	}
	return text
}

func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\t' {
			out.WriteByte(' ')
		} else if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// Explain prints each finding in a few lines.
func (a Answer) Explain(out io.Writer) {
	for i, f := range a.Findings {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintf(out, "%s: %s\n  Cause: %s\n", f.Object, problem(f), f.Cause)
		for _, line := range f.Details {
			fmt.Fprintf(out, "         %s\n", line)
		}
		if len(f.Others) > 0 {
			fmt.Fprintf(out, "  Also:  %s\n", shorten(strings.Join(f.Others, ", ")))
		}
		fmt.Fprintf(out, "  Fix:   %s\n", f.Fix)
	}
	a.close(out)
}

// List prints each finding on one line.
func (a Answer) List(out io.Writer, withNamespace bool) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, f := range a.Findings {
		if withNamespace {
			fmt.Fprintf(table, "%s\t", cmp.Or(f.Namespace, "-"))
		}
		if len(f.Others) > 0 {
			f.Object += fmt.Sprintf(" +%d", len(f.Others))
		}
		fmt.Fprintf(table, "%s\t%s: %s\n", f.Object, problem(f), f.Cause)
	}
	table.Flush()
	if len(a.Findings) == 0 {
		a.close(out)
	}
}

// unchecked begins a note that makes an answer incomplete.
const unchecked = "not checked"

// Gaps prints the notes that a List of findings must not go without.
func (a Answer) Gaps(out io.Writer) {
	a.Notes = slices.DeleteFunc(slices.Clone(a.Notes), func(note string) bool { return !strings.HasPrefix(note, unchecked) })
	a.close(out)
}

func problem(f diagnosis.Finding) string {
	if len(f.Pods) > 1 {
		return fmt.Sprintf("%s (%d pods)", f.Problem, len(f.Pods))
	}
	return f.Problem
}

func (a Answer) close(out io.Writer) {
	if len(a.Findings) == 0 {
		fmt.Fprintf(out, "Nothing is wrong with %s.\n", a.Subject)
	}
	for _, note := range a.Notes {
		fmt.Fprintf(out, "Note: %s\n", note)
	}
}
