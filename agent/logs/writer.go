package logs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"
)

// writer appends to a log. What it cannot store it drops, and says so in the
// log once it can write again.
type writer struct {
	dir          string
	segmentBytes int64

	file    *os.File
	size    int64
	lost    int
	failure error
}

// write ends a full segment at the end of a line, so that deleting it tears
// none. A line that is a tenth of a segment long is not waited for.
func (w *writer) write(now time.Time, stream string, chunk []byte) {
	if w.size+int64(len(chunk)) >= w.segmentBytes {
		if end := bytes.LastIndexByte(chunk, '\n') + 1; end > 0 {
			w.append(now, stream, chunk[:end])
			w.close()
			chunk = chunk[end:]
		} else if w.size >= w.segmentBytes+w.segmentBytes/10 {
			w.close()
		}
	}
	if len(chunk) > 0 {
		w.append(now, stream, chunk)
	}
}

func (w *writer) append(now time.Time, stream string, chunk []byte) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	records := (*buffer)[:0]
	if w.lost > 0 {
		records = appendRecords(records, now, Stderr, fmt.Appendf(nil, "coracle: %d bytes of output were lost: %v\n", w.lost, w.failure))
	}
	err := w.store(appendRecords(records, now, stream, chunk))
	if err == nil {
		w.lost = 0
		return
	}
	w.lost, w.failure = w.lost+len(chunk), err
	if cause := errors.Unwrap(err); cause != nil {
		w.failure = cause
	}
}

func (w *writer) store(records []byte) error {
	if w.file == nil {
		if err := w.openSegment(); err != nil {
			return err
		}
	}
	if _, err := w.file.Write(records); err != nil {
		// Half a record would run into the next.
		_ = w.file.Truncate(w.size)
		return err
	}
	w.size += int64(len(records))
	return nil
}

// openSegment opens the newest segment, or a new one if that is full.
func (w *writer) openSegment() error {
	number := 0
	if numbers := segments(w.dir); len(numbers) > 0 {
		number = numbers[len(numbers)-1]
		if info, err := os.Stat(segmentPath(w.dir, number)); err == nil && info.Size() < w.segmentBytes {
			w.size = info.Size()
		} else {
			number++
			Trim(w.dir, keptSegments-1)
		}
	}
	file, err := os.OpenFile(segmentPath(w.dir, number), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	w.file = file
	return err
}

func (w *writer) close() {
	if w.file != nil {
		w.file.Close()
	}
	w.file, w.size = nil, 0
}
