package network

import "coracle/agent/network/addressing"

// Plan returns the node's address and ranges.
func (n *Network) Plan() addressing.Plan { return n.plan }
