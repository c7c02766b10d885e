package preflight

import (
	"net/netip"
	"time"
)

// ClusterPath is where a POST has the server check its cluster, and answer with Findings.
const ClusterPath = "/coracle/v1/check"

// The server holds a session with each node, in JSON. The node sends its Probe. The
// server sends all the Probes. The node sends its Clock and then the faults that it
// finds, as Findings. Its probe answers the others' until the session ends.

// Probe stands in for a pod: it has a pod's network, and no container.
type Probe struct {
	Node string
	// Echo takes TCP and UDP.
	Echo netip.AddrPort
	// Gateway is where the node answers other nodes' DNS queries.
	Gateway netip.Addr
	MTU     int
}

// Clock is a node's time.
type Clock struct{ Now time.Time }
