// Package logs stores and reads what containers print. One keeper process per
// node drains every container's pipes, so that no container blocks while the
// agent or containerd is down, or the disk is full.
//
// A log is a folder of numbered segments in the CRI format, a record a line:
//
//	2006-01-02T15:04:05.000000000Z stdout F text
//
// F ends a line of the container's, and P is part of one.
package logs

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The names of the streams, and of their FIFOs.
const (
	Stdout = "stdout"
	Stderr = "stderr"
)

const (
	timeFormat   = "2006-01-02T15:04:05.000000000Z"
	segmentBytes = 10 << 20
	keptSegments = 5
	// chunkBytes is the most text in a record.
	chunkBytes = 16 << 10
)

type record struct {
	// stamp is in timeFormat, so stamps sort as times do.
	stamp    []byte
	stderr   bool
	endsLine bool
	// text includes the newline if it ends a line.
	text []byte
}

func appendRecords(out []byte, now time.Time, stream string, chunk []byte) []byte {
	prefix := now.UTC().Format(timeFormat) + " " + stream
	for line := range bytes.Lines(chunk) {
		out = append(out, prefix...)
		if line[len(line)-1] == '\n' {
			out = append(append(out, " F "...), line...)
		} else {
			out = append(append(append(out, " P "...), line...), '\n')
		}
	}
	return out
}

func parseRecord(line []byte) (r record, ok bool) {
	const stream, tag, text = len(timeFormat) + 1, len(timeFormat + " stdout "), len(timeFormat + " stdout F ")
	if len(line) <= text || line[tag] != 'F' && line[tag] != 'P' {
		return r, false
	}
	r = record{stamp: line[:stream-1], stderr: string(line[stream:tag-1]) == Stderr, endsLine: line[tag] == 'F', text: line[text:]}
	if !r.endsLine {
		r.text = r.text[:len(r.text)-1]
	}
	return r, true
}

func segmentPath(dir string, number int) string {
	return filepath.Join(dir, strconv.Itoa(number)+".log")
}

// segments lists a log's segments, oldest first.
func segments(dir string) []int {
	entries, _ := os.ReadDir(dir)
	var numbers []int
	for _, entry := range entries {
		name, isLog := strings.CutSuffix(entry.Name(), ".log")
		if number, err := strconv.Atoi(name); isLog && err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// Trim deletes all but the newest keep segments of the log in dir.
func Trim(dir string, keep int) {
	numbers := segments(dir)
	for _, number := range numbers[:max(0, len(numbers)-keep)] {
		os.Remove(segmentPath(dir, number))
	}
}

// Discard replaces a log that has ended with a line that says so, unless it is too small to matter.
func Discard(dir string, ended time.Time) bool {
	const smallBytes = 64 << 10
	numbers, size := segments(dir), int64(0)
	for _, number := range numbers {
		if info, err := os.Stat(segmentPath(dir, number)); err == nil {
			size += info.Size()
		}
	}
	if size <= smallBytes {
		return false
	}
	Trim(dir, 0)
	note := appendRecords(nil, ended, Stderr, []byte("coracle: this log was removed because the node's disk was nearly full\n"))
	_ = os.WriteFile(segmentPath(dir, numbers[len(numbers)-1]+1), note, 0o600) // the room matters more than the note
	return true
}
