package network_test

import (
	"fmt"
	"net/netip"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"coracle/agent/network"
	"coracle/internal/must"
	"coracle/proto"
)

// deadline bounds every wait. It is long because the machine may be loaded.
const deadline = 30 * time.Second

// host is a network namespace.
type host struct {
	t    *testing.T
	name string
	ip   netip.Addr
	path string
}

// do runs work on a thread in the host's namespace.
func (h *host) do(work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home := must.Get(os.Open("/proc/thread-self/ns/net"))
	defer home.Close()
	there := must.Get(os.Open(h.path))
	defer there.Close()
	must.Do(unix.Setns(int(there.Fd()), unix.CLONE_NEWNET))
	defer func() { must.Do(unix.Setns(int(home.Fd()), unix.CLONE_NEWNET)) }()
	work()
}

func (h *host) sh(format string, args ...any) string {
	h.t.Helper()
	script := fmt.Sprintf(format, args...)
	var out []byte
	var err error
	h.do(func() { out, err = exec.Command("sh", "-ec", script).CombinedOutput() })
	if err != nil {
		h.t.Fatalf("%s: %s: %v\n%s", h.name, script, err, out)
	}
	return string(out)
}

type node struct {
	*host
	cluster *cluster
	number  int
	// bits is the length of the pod range's prefix.
	bits    int
	gateway netip.Addr
	process *exec.Cmd
	agent   *rpc.Client
}

// cluster has node1 and node2 on one subnet, and node3, if it has three, on
// another. The router between them has no route to any pod, so it is also the outside.
type cluster struct {
	t        *testing.T
	dir      string
	router   *host
	nodes    []*node
	services map[string]*proto.Service
}

func newCluster(t *testing.T, size int) *cluster {
	c := newHosts(t, size)
	for _, n := range c.nodes {
		n.start()
	}
	return c
}

func newHosts(t *testing.T, size int) *cluster {
	t.Parallel()
	c := &cluster{t: t, dir: t.TempDir(), services: map[string]*proto.Service{}}
	must.Do(unix.Mount("tmpfs", c.dir, "tmpfs", 0, ""))
	t.Cleanup(func() { must.Do(unix.Unmount(c.dir, unix.MNT_DETACH)) })
	c.router = c.newHost("router", "192.168.1.254")
	c.router.sh(`echo 1 >/proc/sys/net/ipv4/ip_forward
		for i in 1 2; do ip link add br$i up type bridge; ip addr add 192.168.$i.254/24 dev br$i; done`)
	for i := 1; i <= size; i++ {
		subnet := (i + 1) / 2
		h := c.newHost(fmt.Sprintf("node%d", i), fmt.Sprintf("192.168.%d.%d", subnet, i))
		c.router.sh("ip link add %s up master br%d type veth peer name eth0 netns %s", h.name, subnet, h.path)
		h.sh(`echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter
			ip addr add %s/24 dev eth0; ip link set eth0 up; ip route add default via 192.168.%d.254`, h.ip, subnet)
		n := &node{host: h, cluster: c, number: i, bits: 24, gateway: netip.AddrFrom4([4]byte{10, 244, byte(i), 1})}
		t.Cleanup(n.kill)
		c.nodes = append(c.nodes, n)
		eventually(t, h.name+" is on the wire", func() bool {
			return strings.Contains(c.router.sh("ip link show %s; ip link show br%d", h.name, subnet), "state UP") && h.isRefused("tcp", fmt.Sprintf("192.168.%d.254:1", subnet))
		})
	}
	return c
}

func (c *cluster) newHost(name, ip string) *host {
	h := &host{t: c.t, name: name, ip: netip.MustParseAddr(ip), path: filepath.Join(c.dir, name+".netns")}
	must.Do(os.WriteFile(h.path, nil, 0o600))
	must.Do(exec.Command("unshare", "--net="+h.path, "ip", "link", "set", "lo", "up").Run())
	return h
}

// launch starts the node's agent, and tells it nothing of the cluster.
func (n *node) launch() error {
	n.process = exec.Command("/proc/self/exe")
	n.process.Env, n.process.Stderr = append(os.Environ(), agentVariable+"=1"), n.t.Output()
	n.agent = jsonrpc.NewClient(pipes{must.Get(n.process.StdoutPipe()), must.Get(n.process.StdinPipe())})
	n.do(func() { must.Do(n.process.Start()) })
	settings := &proto.Settings{PodRange: n.podRange(), ClusterPodRange: "10.244.0.0/16", ServiceRange: "10.96.0.0/16", Domain: "cluster.local"}
	return n.agent.Call("Agent.Start", Start{Name: n.name, IP: n.ip, RunDir: n.runDir(), Settings: settings}, nil)
}

func (n *node) runDir() string   { return filepath.Join(n.cluster.dir, n.name) }
func (n *node) podRange() string { return fmt.Sprintf("10.244.%d.0/%d", n.number, n.bits) }

func (n *node) start() {
	n.t.Helper()
	if err := n.launch(); err != nil {
		n.t.Fatal(err)
	}
	n.inform()
}

func (n *node) inform() {
	n.t.Helper()
	peers := map[string]*proto.Peer{"unjoined": {Name: "unjoined"}}
	for _, peer := range n.cluster.nodes {
		peers[peer.name] = &proto.Peer{Name: peer.name, Address: peer.ip.String(), PodRange: peer.podRange(), Ready: true}
	}
	n.call("Apply", network.Update{Full: true, Services: n.cluster.services, Peers: peers}, nil)
}

func (n *node) kill() {
	if n.process != nil {
		_ = n.process.Process.Kill()
		_ = n.process.Wait()
		n.process = nil
	}
}

func (n *node) call(method string, argument, result any) {
	n.t.Helper()
	if err := n.agent.Call("Agent."+method, argument, result); err != nil {
		n.t.Fatalf("%s: %s: %v", n.name, method, err)
	}
}

type pod struct {
	*host
	node *node
}

// attach returns a pod in the namespace "default" that runs nothing.
func (n *node) attach(name string, ports ...network.HostPort) *pod {
	n.t.Helper()
	var got Attached
	n.call("Attach", network.Pod{UID: name, Namespace: "default", HostPorts: ports}, &got)
	return &pod{&host{t: n.t, name: name, ip: got.IP, path: got.Path}, n}
}

// run returns a pod that serves on port 8080.
func (n *node) run(name string, ports ...network.HostPort) *pod {
	n.t.Helper()
	p := n.attach(name, ports...)
	p.serve(":8080")
	return p
}

func endpoints(pods ...*pod) []*proto.Endpoint {
	var all []*proto.Endpoint
	for _, p := range pods {
		ports := []*proto.TargetPort{{Name: "tcp", Port: 8080}, {Name: "udp", Port: 8080}, {Name: "sctp", Port: 8080}}
		all = append(all, &proto.Endpoint{Ip: p.ip.String(), Hostname: p.name, Node: p.node.name, Ports: ports})
	}
	return all
}

// web returns a Service at 10.96.0.80:80, 203.0.113.80:80 and the node port 30080.
func web(pods ...*pod) *proto.Service {
	s := &proto.Service{Namespace: "default", Name: "web", ClusterIp: "10.96.0.80", ExternalIps: []string{"203.0.113.80"}, Endpoints: endpoints(pods...)}
	for _, protocol := range []string{"TCP", "UDP", "SCTP"} {
		s.Ports = append(s.Ports, &proto.ServicePort{Name: strings.ToLower(protocol), Protocol: protocol, Port: 80, NodePort: 30080})
	}
	return s
}

func (c *cluster) set(s *proto.Service) {
	c.t.Helper()
	c.update(s.Name, s)
}

func (c *cluster) update(key string, s *proto.Service) {
	c.t.Helper()
	if c.services[key] = s; s == nil {
		delete(c.services, key)
	}
	for _, n := range c.nodes {
		if n.process != nil {
			n.call("Apply", network.Update{Services: map[string]*proto.Service{key: s}}, nil)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(deadline); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("never true: %s", what)
		}
	}
}
