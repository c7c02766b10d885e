package settings

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// mark ends each line that `coracle init` or `join` wrote. All other lines are the user's, and never change.
const mark = "# set by coracle; reset removes this line"

// Text is the file as it was read.
func (s *Settings) Text() []byte { return s.text }

// WithGiven returns the file's text with a marked line for each setting that was given.
func (s *Settings) WithGiven() ([]byte, error) {
	text, flags := s.text, s.flagsByKey()
	for _, key := range slices.Sorted(maps.Keys(flags)) {
		flag := flags[key]
		if !flag.Changed || valueIn(text, flag.Name) == flag.Value.String() {
			continue
		}
		text = withoutMarked(text, key+":")
		if theirs := valueIn(text, flag.Name); theirs != "" {
			return nil, fmt.Errorf("%s sets %s to %s, not %s; change or remove that line", s.Path, key, theirs, flag.Value)
		}
		if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
			text = append(text, '\n')
		}
		line := key + ": " + quoted(flag.Value.String())
		text = slices.Concat(text, []byte(line+" "+mark+"\n"))
		if valueIn(text, flag.Name) != flag.Value.String() {
			return nil, fmt.Errorf("cannot add a line to %s as it is written; put `%s` in it yourself", s.Path, line)
		}
	}
	return text, nil
}

// IsUsers says whether a setting stands in a line that the user wrote.
func (s *Settings) IsUsers(name string) bool { return valueIn(WithoutOurs(s.text), name) != "" }

// WithoutOurs returns a file's text without its marked lines.
func WithoutOurs(text []byte) []byte { return withoutMarked(text, "") }

func withoutMarked(text []byte, prefix string) (rest []byte) {
	for line := range bytes.Lines(text) {
		words := bytes.TrimPrefix(bytes.TrimSpace(line), []byte("\ufeff"))
		if !bytes.HasPrefix(words, []byte(prefix)) || !bytes.HasSuffix(words, []byte(mark)) {
			rest = append(rest, line...)
		}
	}
	return rest
}

// valueIn returns a setting as its flag prints it, or "" if the text does not set it.
func valueIn(text []byte, name string) string {
	content, err := parse(text)
	value, flag := content.Others[keyOf(name)], New().flags.Lookup(name)
	if err != nil || value == "" || value.assignTo(flag) != nil {
		return ""
	}
	return flag.Value.String()
}

// quoted leaves a value bare if YAML reads it back as it is.
func quoted(value string) string {
	if content, err := parse([]byte("key: " + value)); err == nil && content.Others["key"] == scalar(value) {
		return value
	}
	return strconv.Quote(value)
}
