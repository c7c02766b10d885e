package link

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"coracle/internal/retry"
)

// crowding is how long a server needs to greet all the nodes, but for a small cluster's. In a large one a late
// echo mostly means a busy server, which would never recover if every node then dialled it anew.
// It is counted in beats, as the server's own patience is.
func (l *Link) crowding() time.Duration {
	const few, perBeat = 50, 50
	crowd := l.peers.Load() - few
	if crowd <= 0 || l.config.Unhurried != nil && !l.config.Unhurried() {
		return 0
	}
	return time.Duration(crowd * l.beat.Load() / perBeat)
}

// turn is how long this node waits, so that the crowd does not dial all at once.
func (l *Link) turn() time.Duration { return rand.N(1 + l.crowding()) }

// awaitTurn follows a connection's end. If the server is still there, only this node has lost it, and must hurry.
func (l *Link) awaitTurn(ctx context.Context, server string, cause error) {
	turn := l.turn()
	if turn == 0 || errors.Is(cause, errMoved) { // one that has found the successor has had its turn
		return
	}
	if !errors.Is(cause, errNoEcho) {
		if conn, err := retry.Dial(ctx, server); err == nil {
			conn.Close()
			return
		}
	}
	pause(ctx, turn)
}
