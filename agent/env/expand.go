package env

import (
	"fmt"
	"regexp"
)

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// Expand replaces each $(NAME) that has a value, and each $$ with $.
func (v Variables) Expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := v[match[2:len(match)-1]]; ok {
			return value
		}
		return match
	})
}

// ExpandAll expands each word of a command line.
func (v Variables) ExpandAll(words []string) []string {
	var expanded []string
	for _, word := range words {
		expanded = append(expanded, v.Expand(word))
	}
	return expanded
}

// ExpandPath expands a subPathExpr. A name with no value is an error, because
// pods that were meant to have a folder each would share one.
func (v Variables) ExpandPath(path string) (string, error) {
	for _, match := range reference.FindAllString(path, -1) {
		if match != "$$" && v[match[2:len(match)-1]] == "" {
			return "", fmt.Errorf("missing value for %s", match[2:len(match)-1])
		}
	}
	return v.Expand(path), nil
}
