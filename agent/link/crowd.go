package link

import (
	"math/rand/v2"
	"time"
)

// crowding is how long a server needs to greet all the nodes, but for a small cluster's. In a large one a late
// echo mostly means a busy server, which would never recover if every node then dialled it anew.
func crowding(nodes int64) time.Duration {
	const few, perNode = 50, 10 * time.Millisecond
	return time.Duration(max(nodes-few, 0)) * perNode
}

func (l *Link) crowding() time.Duration { return crowding(l.peers.Load()) }

// turn is how long this node waits, so that the crowd does not dial all at once.
func (l *Link) turn() time.Duration { return rand.N(1 + l.crowding()) }
