package logs

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"
)

const skipNotice = "coracle: output is missing here: it was rotated away before it was read\n"

// cursor is a reader's place in a log. It survives rotation, and says when it
// jumps over segments that were deleted before it got to them.
type cursor struct {
	dir string
	// segment is the open segment, or else the first that may be opened.
	segment int
	begun   bool
	file    *os.File
	offset  int64
	reader  *bufio.Reader
}

func newCursor(dir string) *cursor {
	return &cursor{dir: dir, reader: bufio.NewReaderSize(nil, 4*chunkBytes)}
}

// advance visits the records that the log holds now.
func (c *cursor) advance(visit func(record) error) error {
	// Listing first means that a segment with a successor is complete when it is read.
	for _, number := range segments(c.dir) {
		if number < c.segment {
			continue
		}
		if number > c.segment && c.file != nil {
			// The open segment may have been deleted, and so be unlisted.
			if err := c.readOn(visit); err != nil {
				return err
			}
			c.close()
		}
		if err := c.readSegment(number, visit); err != nil {
			return err
		}
	}
	return nil
}

func (c *cursor) readSegment(number int, visit func(record) error) error {
	if c.file == nil {
		file, err := os.Open(segmentPath(c.dir, number))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		skipped := c.begun && number > c.segment+1
		c.file, c.segment, c.offset, c.begun = file, number, 0, true
		if skipped {
			notice := record{stamp: time.Now().UTC().AppendFormat(nil, timeFormat), stderr: true, endsLine: true, text: []byte(skipNotice)}
			if err := visit(notice); err != nil {
				return err
			}
		}
	}
	return c.readOn(visit)
}

// readOn stops before a record that is still being written.
func (c *cursor) readOn(visit func(record) error) error {
	c.reader.Reset(io.NewSectionReader(c.file, c.offset, 1<<40))
	for {
		line, err := c.reader.ReadSlice('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		c.offset += int64(len(line))
		// A power cut can leave junk, which is skipped.
		if r, ok := parseRecord(line); ok && err == nil {
			if err := visit(r); err != nil {
				return err
			}
		}
	}
}

// seekTail moves to the segment where the last lines begin, and returns how
// many lines of it come before them.
func (c *cursor) seekTail(lines int64) (skip int64, err error) {
	if lines == 0 {
		return 0, c.seekEnd()
	}
	var found int64
	newestFirst := segments(c.dir)
	slices.Reverse(newestFirst)
	for age, number := range newestFirst {
		unfinished := false
		err := c.readSegment(number, func(r record) error {
			if r.endsLine {
				found++
			}
			unfinished = !r.endsLine
			return nil
		})
		c.close()
		if err != nil {
			return 0, err
		}
		if age == 0 && unfinished {
			found++
		}
		if found > lines {
			break
		}
	}
	return max(0, found-lines), nil
}

func (c *cursor) seekEnd() error {
	numbers := segments(c.dir)
	if len(numbers) == 0 {
		return nil
	}
	return c.readSegment(numbers[len(numbers)-1], func(record) error { return nil })
}

func (c *cursor) close() {
	if c.file != nil {
		c.file.Close()
		c.file = nil
	}
}
