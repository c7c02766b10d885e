package daemon

import (
	"log/slog"
	"strings"
	"testing"
)

func TestJournalLinesHaveAPriorityAndNoTime(t *testing.T) {
	var out strings.Builder
	log := journalLog(&out, slog.LevelInfo)
	log.Info("up")
	log.With("node", "a").Warn("slow", "cause", "one\ntwo")
	log.Error("down")
	const want = "<6>level=INFO msg=up\n<4>level=WARN msg=slow node=a cause=\"one\\ntwo\"\n<3>level=ERROR msg=down\n"
	if out.String() != want {
		t.Errorf("got\n%s", out.String())
	}
}
