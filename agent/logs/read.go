package logs

import (
	"bufio"
	"context"
	"errors"
	"io"
	"time"
)

// Options selects a part of a log. The zero value is all that it holds now.
type Options struct {
	Follow     bool
	Timestamps bool
	Since      time.Time
	// TailLines and LimitBytes are unlimited when nil.
	TailLines, LimitBytes *int64
	// Stream is Stdout or Stderr, or empty for both.
	Stream string
}

// Print writes a log's lines to out. A line of one stream is not broken by the
// other, unless it is longer than 16 KiB.
func (l Log) Print(ctx context.Context, options Options, out io.Writer) error {
	place := newCursor(l.Dir)
	defer place.close()
	if options.LimitBytes != nil {
		out = &limitedWriter{out, *options.LimitBytes}
	}
	p := &printer{options: options, since: options.Since.UTC().Format(timeFormat), out: bufio.NewWriterSize(out, 2*chunkBytes)}
	var err error
	if options.TailLines != nil {
		if p.skip, err = place.seekTail(*options.TailLines); err != nil {
			return err
		}
	}
	catchUp := func() error {
		if err := place.advance(p.add); err != nil {
			return err
		}
		return p.out.Flush()
	}
	if options.Follow {
		err = l.follow(ctx, catchUp)
	} else {
		err = catchUp()
	}
	if err == nil {
		err = p.finish()
	}
	if errors.Is(err, errLimitReached) {
		return nil
	}
	return err
}

// Relay copies what the container prints, as it comes, until the log ends.
// It calls attached once nothing later can be missed.
func (l Log) Relay(ctx context.Context, fromStart bool, stdout, stderr io.Writer, attached func()) error {
	place := newCursor(l.Dir)
	defer place.close()
	if !fromStart {
		if err := place.seekEnd(); err != nil {
			return err
		}
	}
	attached()
	streams := map[bool]*bufio.Writer{false: bufio.NewWriter(stdout), true: bufio.NewWriter(stderr)}
	return l.follow(ctx, func() error {
		err := place.advance(func(r record) error {
			// Flushing the other stream first keeps the two in order.
			if err := streams[!r.stderr].Flush(); err != nil {
				return err
			}
			_, err := streams[r.stderr].Write(r.text)
			return err
		})
		return errors.Join(err, streams[false].Flush(), streams[true].Flush())
	})
}

// follow calls catchUp at once, after writes, and after the log's end.
func (l Log) follow(ctx context.Context, catchUp func() error) error {
	writes, hangUp, err := l.ask(ctx, verbWatch, l.Dir)
	if err != nil {
		return err
	}
	defer hangUp()
	for signals := make([]byte, 512); ; {
		_, ended := writes.Read(signals)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := catchUp(); err != nil || ended != nil {
			return err
		}
	}
}

// printer joins records into lines.
type printer struct {
	options Options
	since   string
	skip    int64
	out     *bufio.Writer
	// lines holds the unfinished line of stdout, then of stderr.
	lines [2]line
}

type line struct {
	text  []byte
	begun bool
}

func (p *printer) add(r record) error {
	if p.skip > 0 {
		if r.endsLine {
			p.skip--
		}
		return nil
	}
	line, stream := &p.lines[0], Stdout
	if r.stderr {
		line, stream = &p.lines[1], Stderr
	}
	if string(r.stamp) < p.since || p.options.Stream != "" && p.options.Stream != stream {
		return nil
	}
	if !line.begun && p.options.Timestamps {
		line.text = append(append(line.text, r.stamp...), ' ')
	}
	line.text, line.begun = append(line.text, r.text...), !r.endsLine
	if !r.endsLine && len(line.text) < 2*chunkBytes {
		return nil
	}
	_, err := p.out.Write(line.text)
	line.text = line.text[:0]
	return err
}

func (p *printer) finish() error {
	for _, line := range p.lines {
		_, _ = p.out.Write(line.text) // Flush reports the error
	}
	return p.out.Flush()
}

var errLimitReached = errors.New("limit reached")

type limitedWriter struct {
	out  io.Writer
	left int64
}

func (w *limitedWriter) Write(data []byte) (int, error) {
	n, err := w.out.Write(data[:max(0, min(int64(len(data)), w.left))])
	if w.left -= int64(n); err == nil && w.left <= 0 {
		err = errLimitReached
	}
	return n, err
}
