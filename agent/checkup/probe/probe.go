// Package probe is a node's part in the check of a cluster. It gives itself a pod's
// network, with no container and so no image, and talks from there to the other nodes'
// probes. Nothing is stored, so nothing outlasts the session; an agent that dies
// meanwhile removes the network when it starts, as it does any unknown pod's.
package probe

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"coracle/agent/checkup"
	"coracle/agent/network"
	"coracle/agent/network/addressing"
	"coracle/internal/preflight"
)

const (
	// namespace is one that no object can have, so no NetworkPolicy selects a probe.
	namespace = "_check"
	echoPort  = 7
)

// turn keeps one check's Services from replacing another's.
var turn sync.Mutex

// Node is what a probe needs of its node.
type Node struct {
	Name, Domain, DataDir string
	Plan                  addressing.Plan
	Network               *network.Network
}

type probe struct {
	Node
	pod network.Attachment
	mtu int
}

// Serve holds the conversation that package preflight describes.
func (n Node) Serve(ctx context.Context, from io.Reader, to io.Writer) (err error) {
	turn.Lock()
	defer turn.Unlock()
	p := &probe{Node: n}
	if p.pod, err = n.Network.Attach(network.Pod{UID: "check-" + rand.Text(), Namespace: namespace}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.Network.Detach(p.pod.UID)) }()
	stop, err := p.echo()
	if err != nil {
		return err
	}
	defer stop()

	say := json.NewEncoder(to).Encode
	var peers []preflight.Probe
	if err := say(preflight.Probe{Node: n.Name, Echo: netip.AddrPortFrom(p.pod.IP, echoPort), Gateway: n.Plan.Gateway(), MTU: p.mtu}); err != nil {
		return err
	}
	if err := json.NewDecoder(from).Decode(&peers); err != nil {
		return err
	}
	if err := say(preflight.Clock{Now: time.Now()}); err != nil {
		return err
	}
	machine := checkup.Machine(ctx, preflight.Options{Node: true, Installed: true, DataDir: n.DataDir, Ranges: []netip.Prefix{n.Plan.Cluster, n.Plan.Services}})
	if err := say(append(machine.Faults(), p.tryAll(ctx, peers)...)); err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, from)
	return nil
}

// echo accepts connections, and answers a datagram with its size. A short answer tests the MTU one way at a time.
func (p *probe) echo() (stop func(), err error) {
	var stream net.Listener
	var datagrams net.PacketConn
	err = p.pod.Enter(func() error {
		link, err := net.InterfaceByName("eth0")
		if err != nil {
			return err
		}
		p.mtu = link.MTU
		if stream, err = net.ListenTCP("tcp4", &net.TCPAddr{Port: echoPort}); err != nil {
			return err
		}
		if datagrams, err = net.ListenUDP("udp4", &net.UDPAddr{Port: echoPort}); err != nil {
			stream.Close()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := stream.Accept(); err == nil; conn, err = stream.Accept() {
			_, _ = io.WriteString(conn, p.Name)
			conn.Close()
		}
	})
	serving.Go(func() {
		packet := make([]byte, 1<<16)
		for size, client, err := datagrams.ReadFrom(packet); err == nil; size, client, err = datagrams.ReadFrom(packet) {
			_, _ = datagrams.WriteTo([]byte(strconv.Itoa(size)), client)
		}
	})
	return func() {
		stream.Close()
		datagrams.Close()
		serving.Wait()
	}, nil
}
