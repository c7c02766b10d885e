package network_test

import (
	"fmt"
	"strings"
	"testing"

	"coracle/agent/network"
	"coracle/proto"
)

func TestNodesJoinAndLeaveOneByOne(t *testing.T) {
	c := newCluster(t, 3)
	n := c.nodes[0]
	client, near, far := n.attach("client"), c.nodes[1].run("near"), c.nodes[2].run("far")
	set := func(name string, peer *proto.Peer) {
		n.call("Apply", network.Update{Peers: map[string]*proto.Peer{name: peer}}, nil)
	}
	// With this one, the tunnel outlasts node3.
	set("other", &proto.Peer{Name: "other", Address: "192.168.2.9", PodRange: "10.244.9.0/24"})
	for _, server := range []*pod{near, far} {
		peer := server.node
		set(peer.name, nil)
		eventually(t, "the route to "+peer.name+" goes", func() bool { return n.sh("ip route show %s", peer.podRange()) == "" })
		set(peer.name, &proto.Peer{Name: peer.name, Address: peer.ip.String(), PodRange: peer.podRange(), Ready: true})
		client.reaches(server.at(8080), server.host, client.ip)
	}
}

func TestAFewReadyNodesStandInForDNS(t *testing.T) {
	n := newCluster(t, 1).nodes[0]
	peers := map[string]*proto.Peer{}
	for i := range 200 {
		name := fmt.Sprint("peer", i)
		peers[name] = &proto.Peer{Name: name, Address: fmt.Sprint("192.168.1.", i+10), PodRange: fmt.Sprintf("10.244.%d.0/24", i), Ready: i != 3}
	}
	n.call("Apply", network.Update{Peers: peers}, nil)
	backends := n.sh("nft list map ip coracle any-backends")
	for i := range 200 {
		if got, want := strings.Contains(backends, fmt.Sprintf("10.244.%d.1 . 53", i)), i == 2 || i >= 4 && i <= 6; got != want {
			t.Errorf("peer%d stands in: %v, want %v", i, got, want)
		}
	}
}
