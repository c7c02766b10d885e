package clustercheck

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"coracle/internal/preflight"
)

// A lab's hosts share a clock, so only here can one be wrong.
func TestSkew(t *testing.T) {
	for ahead, want := range map[time.Duration]string{0: "ok    clock", time.Hour: "ahead of", -24 * time.Hour: "behind"} {
		input, to := io.Pipe()
		from, output := io.Pipe()
		go func() {
			_ = json.NewDecoder(input).Decode(new(any))
			_ = json.NewEncoder(output).Encode(preflight.Clock{Now: time.Now().Add(ahead)})
			_, _ = io.WriteString(output, "[]")
		}()
		s := &session{to: to, from: from, decoder: json.NewDecoder(from)}
		s.try([]preflight.Probe{})
		var report strings.Builder
		if summarize(s.faults, 1).PrintAll(&report); !strings.Contains(report.String(), want) || strings.Count(report.String(), " clock  ") != 1 {
			t.Errorf("a clock %s ahead gave:\n%s", ahead, &report)
		}
	}
}
