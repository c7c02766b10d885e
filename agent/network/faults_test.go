package network_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"coracle/agent/network"
	"coracle/proto"
)

func TestARestartDisturbsNoTraffic(t *testing.T) {
	c := newCluster(t, 3)
	n := c.nodes[0]
	client, servers := n.attach("client"), []*pod{n.run("a"), c.nodes[1].run("b"), c.nodes[2].run("c")}
	c.set(web(servers...))
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	load.Go(func() {
		for sent := 0; ctx.Err() == nil && sent < 10000; sent++ {
			if _, err := client.try("tcp", clusterIP, deadline); err != nil {
				t.Errorf("request %d: %v", sent, err)
			}
		}
	})
	for i := range 6 {
		if i%2 == 0 {
			n.call("Stop", struct{}{}, nil)
		}
		n.kill()
		check(n.launch())
		// Until it has a full table, the agent must leave the old one alone.
		n.call("Apply", network.Update{Services: map[string]*proto.Service{"web": nil}}, nil)
		client.spreads(clusterIP, servers...)
		n.inform()
		c.set(web(servers[:1+i%3]...))
		c.set(web(servers...))
	}
}

func TestTamperingIsRepaired(t *testing.T) {
	c := newCluster(t, 3)
	n := c.nodes[0]
	client, near, far := n.attach("client"), c.nodes[1].run("near"), c.nodes[2].run("far")
	c.set(web(near))
	for _, tampering := range []string{
		"nft flush ruleset",
		"nft flush map ip coracle any-backends",
		"nft insert rule ip coracle forward drop",
		"ip route flush proto 244",
		"ip link set eth0 down; ip link set eth0 up; ip route add default via 192.168.1.254",
		"ip link del coracle-vxlan",
		"ip addr del 10.244.1.1/32 dev lo",
		"ip link set $(ip link | grep -o 'coraclep[0-9a-f]*') down",
	} {
		n.sh("%s", tampering)
		eventually(t, "traffic flows after: "+tampering, func() bool {
			return client.answers(clusterIP) && n.answers(clusterIP) && client.answers(far.at(8080))
		})
	}
}

func TestAFirewallInTheWayIsNamedWithItsCure(t *testing.T) {
	c := newCluster(t, 2)
	n := c.nodes[0]
	// This traffic enters and leaves by the node's own link.
	server := c.nodes[1].run("server")
	c.set(web(server))
	handle := n.tableHandle()
	n.sh("nft 'add table inet guard; add chain inet guard pass { type filter hook forward priority 0; policy drop; }'")
	var message string
	eventually(t, "the chain is named", func() bool {
		n.call("Blocker", struct{}{}, &message)
		return strings.Contains(message, "chain pass of the nftables table inet guard")
	})
	if c.router.answers(n.at(30080)) {
		t.Error("the chain blocks nothing")
	}
	_, cure, _ := strings.Cut(message, "run: ")
	n.sh("%s", cure)
	c.router.reaches(n.at(30080), server.host, anyone)
	eventually(t, "the cure is noticed", func() bool {
		n.call("Blocker", struct{}{}, &message)
		return message == ""
	})
	if n.tableHandle() != handle {
		t.Error("a change to another table had ours rewritten")
	}
}

func TestPodTrafficPassesDockersChain(t *testing.T) {
	n := newCluster(t, 1).nodes[0]
	client, server := n.attach("client"), n.run("server")
	n.sh("nft 'add table ip filter; add chain ip filter DOCKER-USER; add chain ip filter FORWARD { type filter hook forward priority 0; policy drop; }'")
	eventually(t, "pods reach each other", func() bool { return client.answers(server.at(8080)) })
	if chain := n.sh("nft list chain ip filter FORWARD"); strings.Count(chain, "10.244.0.0/16") != 2 {
		t.Errorf("want two rules for the pod range:\n%s", chain)
	}
}
