package link

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"coracle/internal/must"
)

func TestOnlyALargeClustersNodesTakeTurns(t *testing.T) {
	l := &Link{Table: newTable()}
	l.beat.Store(int64(500 * time.Millisecond))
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
	l.config.Unhurried = func() bool { return false }
	if turn := l.turn(); turn != 0 {
		t.Errorf("a node with a lease waits %v", turn)
	}
}

func TestANodeWaitsItsTurnOnlyIfTheServerHasGone(t *testing.T) {
	l := &Link{Table: newTable()}
	l.beat.Store(int64(time.Hour))
	l.peers.Store(2000)
	server := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	l.awaitTurn(t.Context(), server.Addr().String(), io.EOF)
	server.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if l.awaitTurn(ctx, server.Addr().String(), io.EOF); ctx.Err() == nil {
		t.Error("the node did not wait")
	}
}
