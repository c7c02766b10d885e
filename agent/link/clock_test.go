package link

import (
	"testing"
	"time"
)

func TestEachJumpOfTheServersClockIsNoticedOnce(t *testing.T) {
	const day = 24 * time.Hour
	var clock serverClock
	server, node := time.Unix(1e9, 0), time.Now()
	for _, step := range []struct {
		name         string
		server, node time.Duration
		want         bool
	}{
		{"clocks that differ by years", 0, 0, false},
		{"a quiet day", day, day, false},
		{"a late echo", time.Second, 5 * time.Second, false},
		{"set ahead", 400 * day, time.Second, true},
		{"the next beat", time.Second, time.Second, false},
		{"set back", -day, time.Second, true},
		{"the node slept", time.Hour, 0, true},
		{"a small step", 20 * time.Second, 0, false},
		{"small steps add up", 20 * time.Second, 0, true},
	} {
		server, node = server.Add(step.server), node.Add(step.node)
		if clock.jumped(0, node) {
			t.Errorf("%s: an echo with no time is a jump", step.name)
		}
		if got := clock.jumped(server.Unix(), node); got != step.want {
			t.Errorf("%s: got %v", step.name, got)
		}
	}
}
