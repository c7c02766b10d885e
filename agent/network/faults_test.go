package network_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"coracle/agent/network"
	"coracle/internal/must"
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
		must.Do(n.launch())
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

// The chains have the shapes that the two programs give them, and each cure is the rules that its commands add.
func TestUfwAndFirewalldAreNamedWithTheirOwnCommands(t *testing.T) {
	n := newCluster(t, 1).nodes[0]
	client, server := n.attach("client"), n.run("server")
	for _, firewall := range []struct{ chains, command, cure string }{{
		`add table ip filter; add chain ip filter ufw-user-forward; add chain ip filter DOCKER-USER
		add chain ip filter FORWARD { type filter hook forward priority 0; policy drop; }; add rule ip filter FORWARD jump ufw-user-forward`,
		"ufw route allow from 10.244.0.0/16", "add rule ip filter ufw-user-forward ip saddr 10.244.0.0/16 accept",
	}, {
		`add table inet firewalld; add chain inet firewalld filter_FORWARD_ZONES
		add chain inet firewalld filter_FORWARD { type filter hook forward priority 10; }
		add rule inet firewalld filter_FORWARD jump filter_FORWARD_ZONES; add rule inet firewalld filter_FORWARD reject`,
		"--zone=trusted --add-source=10.244.0.0/16", "add rule inet firewalld filter_FORWARD_ZONES ip saddr 10.244.0.0/16 accept",
	}} {
		blocker := func() (message string) {
			n.call("Blocker", struct{}{}, &message)
			return message
		}
		n.sh("nft '%s'", firewall.chains)
		eventually(t, "the cure has: "+firewall.command, func() bool { return strings.Contains(blocker(), firewall.command) })
		if client.answers(server.at(8080)) {
			t.Errorf("the agent opened a firewall that is the user's: %s", firewall.chains)
		}
		n.sh("nft '%s'", firewall.cure)
		eventually(t, "the cure is noticed", func() bool { return blocker() == "" })
		client.reaches(server.at(8080), server.host, client.ip)
	}
}
