package logs

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func printed(t interface{ Fatal(...any) }, dir string, options Options) string {
	var text strings.Builder
	if err := (Log{Dir: dir}).Print(context.Background(), options, &text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestReadsBackWhatWasWritten(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, _ := os.MkdirTemp(parent, "")
		// At most 40 records of under 50 bytes fit in the segments that are kept.
		w := writer{dir: dir, segmentBytes: 400}
		defer w.close()
		chunks := rapid.SliceOfN(rapid.StringOfN(rapid.SampledFrom([]rune("aF \r\n\n\x00")), 1, 4, -1), 0, 10).Draw(t, "chunks")
		follower := newCursor(dir)
		defer follower.close()
		var followed string
		for _, chunk := range chunks {
			w.write(time.Now(), Stdout, []byte(chunk))
			if rapid.Bool().Draw(t, "catch up") {
				_ = follower.advance(func(r record) error { followed += string(r.text); return nil })
			}
		}
		_ = follower.advance(func(r record) error { followed += string(r.text); return nil })
		whole := strings.Join(chunks, "")
		if followed != whole {
			t.Fatalf("followed %q of %q", followed, whole)
		}

		lines := slices.Collect(strings.Lines(whole))
		tail, limit := rapid.IntRange(0, 20).Draw(t, "tail"), rapid.IntRange(1, 50).Draw(t, "limit")
		want := strings.Join(lines[max(0, len(lines)-tail):], "")
		want = want[:min(limit, len(want))]
		if got := printed(t, dir, Options{TailLines: new(int64(tail)), LimitBytes: new(int64(limit))}); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestOptions(t *testing.T) {
	w := writer{dir: t.TempDir(), segmentBytes: segmentBytes}
	defer w.close()
	w.write(time.Unix(1, 0), Stdout, []byte("one\nt"))
	w.write(time.Unix(2, 0), Stderr, []byte("oops\n"))
	w.write(time.Unix(3, 0), Stdout, []byte("wo\n"))
	for want, options := range map[string]Options{
		"one\noops\ntwo\n": {},
		"oops\n":           {Stream: Stderr},
		"oops\nwo\n":       {Since: time.Unix(2, 0)},
		"1970-01-01T00:00:01.000000000Z one\n1970-01-01T00:00:01.000000000Z two\n": {Stream: Stdout, Timestamps: true},
	} {
		if got := printed(t, w.dir, options); got != want {
			t.Errorf("%+v: got %q, want %q", options, got, want)
		}
	}
}

func TestOldSegmentsGo(t *testing.T) {
	w := writer{dir: t.TempDir(), segmentBytes: 1}
	defer w.close()
	for line := range 9 {
		w.write(time.Now(), Stdout, fmt.Appendln(nil, line))
	}
	if got := printed(t, w.dir, Options{}); got != "4\n5\n6\n7\n8\n" {
		t.Errorf("got %q", got)
	}
	Trim(w.dir, 1)
	if got := printed(t, w.dir, Options{}); got != "8\n" {
		t.Errorf("after a trim, got %q", got)
	}
}

func TestRotationTearsNoLine(t *testing.T) {
	w := writer{dir: t.TempDir(), segmentBytes: 1000}
	defer w.close()
	slow := newCursor(w.dir)
	defer slow.close()
	var followed string
	follow := func(r record) error { followed += string(r.text); return nil }
	const line = "0123456789\n"
	for chunk := range slices.Chunk([]byte(strings.Repeat(line, 1000)), 7*len(line)+1) {
		if w.write(time.Now(), Stdout, chunk); followed == "" {
			_ = slow.advance(follow)
		}
	}
	_ = slow.advance(follow)
	if rest := strings.ReplaceAll(printed(t, w.dir, Options{}), line, ""); rest != "" {
		t.Errorf("besides whole lines, the log holds %q", rest)
	}
	if rest := strings.ReplaceAll(followed, line, ""); rest != skipNotice {
		t.Errorf("besides whole lines, a slow reader got %q", rest)
	}
}
