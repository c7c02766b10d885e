package env

import (
	"errors"
	"fmt"
	"regexp"
)

// Linux starts no program with more. Checking as we go keeps a few variables
// that each double the last from filling the node's memory.
const (
	maxString = 128 << 10
	maxTotal  = 2 << 20
)

var (
	errTooLong = errors.New("it is longer than the 128 KiB that Linux allows; mount it as a file")
	errTooMany = errors.New("together they are longer than the 2 MiB that Linux allows; mount some as files")

	reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)
)

// expand replaces each $(NAME) that has a value, and each $$ with $.
func (v Variables) expand(text string) (string, error) {
	inserted := 0
	text = reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		value, ok := v[match[2:len(match)-1]]
		if inserted += len(value); !ok || inserted >= maxString {
			return match
		}
		return value
	})
	if max(inserted, len(text)) >= maxString {
		return "", errTooLong
	}
	return text, nil
}

// ExpandAll expands each word of a command line.
func (v Variables) ExpandAll(words []string) (expanded []string, err error) {
	total := 0
	for i, word := range words {
		if word, err = v.expand(word); err != nil {
			return nil, fmt.Errorf("word %d of command or args: %w", i+1, err)
		}
		if total += len(word); total > maxTotal {
			return nil, fmt.Errorf("the words of command or args: %w", errTooMany)
		}
		expanded = append(expanded, word)
	}
	return expanded, nil
}

// ExpandPath expands a subPathExpr. A name with no value is an error, because
// pods that were meant to have a folder each would share one.
func (v Variables) ExpandPath(path string) (string, error) {
	for _, match := range reference.FindAllString(path, -1) {
		if match != "$$" && v[match[2:len(match)-1]] == "" {
			return "", fmt.Errorf("missing value for %s", match[2:len(match)-1])
		}
	}
	path, err := v.expand(path)
	if err != nil {
		return "", errors.New("subPathExpr is too long for a path")
	}
	return path, nil
}
