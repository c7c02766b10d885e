// Package preflight is what `coracle check`, `init` and `join` know of a check:
// its options and its findings. The agent does the work, since it knows what it needs.
package preflight

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// Level says how bad a finding is.
type Level string

const (
	Passed Level = "ok"
	// Warned may get in the way of some workloads.
	Warned Level = "warning"
	// Failed lets Coracle start, but not work properly until it is cured.
	Failed Level = "failed"
	// Fatal keeps Coracle from starting.
	Fatal Level = "fatal"
)

// Finding is the result of one check.
type Finding struct {
	// Node is empty for this machine, and for the cluster as a whole.
	Node   string `json:"node,omitempty"`
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Cure   string `json:"cure,omitempty"`
}

// Findings are in the order in which they are shown.
type Findings []Finding

// Pass is the finding of a check that is content.
func Pass(check, format string, args ...any) Findings {
	return Findings{{Check: check, Level: Passed, Detail: fmt.Sprintf(format, args...)}}
}

// Fault is the finding of a check that is not.
func Fault(level Level, check, detail, cure string) Findings {
	return Findings{{Check: check, Level: level, Detail: detail, Cure: cure}}
}

// Or returns passed if there are no findings.
func (all Findings) Or(passed Findings) Findings {
	if len(all) == 0 {
		return passed
	}
	return all
}

// Faults leaves out what passed.
func (all Findings) Faults() Findings {
	return slices.DeleteFunc(slices.Clone(all), func(f Finding) bool { return f.Level == Passed })
}

// Failures counts the findings that are worse than a warning.
func (all Findings) Failures() (count int) {
	for _, f := range all {
		if f.Level == Failed || f.Level == Fatal {
			count++
		}
	}
	return count
}

// Err tells of the first fatal finding, in one line.
func (all Findings) Err() error {
	for _, f := range all {
		if f.Level == Fatal {
			return fmt.Errorf("%s; %s", f.Detail, f.Cure)
		}
	}
	return nil
}

// Print shows the faults, each with its cure, but for the one that Err tells of.
func (all Findings) Print(w io.Writer) {
	faults := all.Faults()
	if i := slices.IndexFunc(faults, func(f Finding) bool { return f.Level == Fatal }); i >= 0 {
		faults = slices.Delete(faults, i, i+1)
	}
	faults.PrintAll(w)
}

// PrintAll shows every finding.
func (all Findings) PrintAll(w io.Writer) {
	for _, f := range all {
		mark := map[Level]string{Passed: "ok", Warned: "WARN", Failed: "FAIL", Fatal: "FAIL"}[f.Level]
		if f.Node != "" {
			f.Detail = f.Node + ": " + f.Detail
		}
		fmt.Fprintf(w, "%-4s  %-9s %s\n", mark, f.Check, f.Detail)
		if f.Cure != "" {
			fmt.Fprintf(w, "%-4s  %-9s %s\n", "", "  cure:", f.Cure)
		}
	}
}

// MaxSkew is how far a clock may be from the server's.
const MaxSkew = 5 * time.Second

// ClockCure sets a clock right.
const ClockCure = "run `timedatectl set-ntp true` on both machines or, with no time server in reach, set the wrong clock with `date -s`"

// Skew judges a clock that read remote at some moment between sent and received by the reference.
// Only the part of the difference that the delay cannot explain counts.
func Skew(remote, sent, received time.Time) (ahead time.Duration) {
	return max(0, remote.Sub(received)) + min(0, remote.Sub(sent))
}

// SkewFault is nil for a clock that is close enough to the server's.
func SkewFault(ahead time.Duration) Findings {
	if ahead.Abs() <= MaxSkew {
		return nil
	}
	side := "ahead of"
	if ahead < 0 {
		side = "behind"
	}
	return Fault(Failed, "clock", fmt.Sprintf("the clock is %s %s the server's", ahead.Abs().Round(time.Second), side), ClockCure)
}
