package daemon

import (
	"bytes"
	"io"
	"log/slog"
	"os"

	"github.com/coreos/go-systemd/v22/journal"
)

// The syslog priorities, as the journal reads them at the start of a line.
const (
	priorityFatal   = "<2>"
	priorityError   = "<3>"
	priorityWarning = "<4>"
	priorityInfo    = "<6>"
)

func logsToJournal() bool {
	yes, _ := journal.StderrIsJournalStream() // a garbled variable means no journal
	return yes
}

func newLog(level slog.Level) *slog.Logger {
	if logsToJournal() {
		return journalLog(os.Stderr, level)
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}

// journalLog leaves the time to the journal, and gives each line its priority.
func journalLog(out io.Writer, level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(prioritised{out}, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey && len(groups) == 0 {
				return slog.Attr{}
			}
			return attr
		},
	}))
}

// prioritised is given one record in each write.
type prioritised struct{ out io.Writer }

func (p prioritised) Write(record []byte) (int, error) {
	priority := priorityInfo
	if bytes.HasPrefix(record, []byte("level=ERROR")) {
		priority = priorityError
	} else if bytes.HasPrefix(record, []byte("level=WARN")) {
		priority = priorityWarning
	}
	_, err := p.out.Write(append([]byte(priority), record...))
	return len(record), err
}
