package compat

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the manual's generated section")

const (
	page  = "../../../docs/compatibility.md"
	begin = "<!-- generated from controlplane/kinds/compat/table.go by make generate -->\n"
	end   = "<!-- end of generated section -->\n"
)

func TestPageIsCurrent(t *testing.T) {
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	head, rest, _ := strings.Cut(string(text), begin)
	_, tail, _ := strings.Cut(rest, end)
	want := head + begin + section("Refused", refused) + section("Stored, with a warning", warned) + "\n" + end + tail
	if *update {
		if err := os.WriteFile(page, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(string(text), want); diff != "" {
		t.Errorf("%s is out of date; run make generate:\n%s", page, diff)
	}
}

func section(title string, v verdict) string {
	text := "\n### " + title + "\n\n| Fields | Why |\n|---|---|\n"
	for _, r := range table {
		if r.verdict == v {
			text += fmt.Sprintf("| %s | %s%s |\n", fieldList(r.targets), strings.ToUpper(r.why[:1]), r.why[1:])
		}
	}
	return text
}

// fieldList names each type once, before its fields.
func fieldList(targets []target) string {
	var list strings.Builder
	for i, t := range targets {
		switch {
		case i == 0:
			list.WriteString(t.owner.Name() + " ")
		case t.owner == targets[i-1].owner:
			list.WriteString(", ")
		default:
			list.WriteString("; " + t.owner.Name() + " ")
		}
		list.WriteString("`" + t.field + "`")
		if t.only != "" {
			list.WriteString(" (" + t.only + ")")
		}
	}
	return list.String()
}

// A misspelt field would be ignored in silence.
func TestEveryTargetIsAField(t *testing.T) {
	for _, r := range table {
		for _, target := range r.targets {
			if !slices.ContainsFunc(routeOf(target.owner), func(s step) bool { return s.name == target.field }) {
				t.Errorf("%s has no field %s", target.owner, target.field)
			}
		}
	}
}
