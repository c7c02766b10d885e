package link

import (
	"testing"
	"time"
)

func TestOnlyALargeClustersNodesTakeTurns(t *testing.T) {
	l := &Link{Table: newTable()}
	l.peers.Store(50)
	if turn := l.turn(); turn != 0 {
		t.Errorf("one of 50 nodes waits %v", turn)
	}
	l.peers.Store(1050)
	bySecond := map[time.Duration]int{}
	for range 1000 {
		bySecond[l.turn().Truncate(time.Second)]++
	}
	if len(bySecond) != 10 {
		t.Errorf("a thousand nodes are spread over these seconds: %v", bySecond)
	}
}
