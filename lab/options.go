package lab

import (
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"coracle/lab/wiring"
)

// Options describe a new lab.
type Options struct {
	Name        string
	Nodes       int
	Servers     int
	Ranges      Ranges
	LostAfter   time.Duration // the silence after which a node is NotReady; 0 is the server's default
	Binaries    string        // the folder with coracle-server and coracle-agent
	AgentConfig []byte        // every node's /etc/coracle/coracle.yaml, unless nil
	Nameservers []netip.Addr  // none: the machine's
	Kubeconfig  string        // the file that gets the lab's context
	Progress    func(step string)
}

const (
	maxNodes = 100
	// In the host range the machine has .1, server N has .(1+N), the API's alias is .10 and node N has .(10+N).
	serverOffset = 1
	aliasOffset  = 10
	nodeOffset   = 10
)

var validName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?$`)

func checkName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q cannot name a lab; use up to 40 lower-case letters, digits and inner dashes", name)
	}
	return nil
}

type flaggedRange struct {
	flag        string
	prefix      netip.Prefix
	longestBits int
}

func (r Ranges) flagged() []flaggedRange {
	return []flaggedRange{{"--host-range", r.Hosts, 24}, {"--pod-range", r.Pods, 24}, {"--service-range", r.Services, 24}}
}

func (o Options) validate() error {
	if o.Nodes < 1 || o.Nodes > maxNodes {
		return fmt.Errorf("--nodes is %d; a lab has 1 to %d", o.Nodes, maxNodes)
	}
	if o.Servers != 1 && o.Servers != 3 && o.Servers != 5 {
		return fmt.Errorf("--servers is %d; give 1, 3 or 5: an even number survives no more failures than one fewer", o.Servers)
	}
	if o.LostAfter != 0 && o.LostAfter < time.Second {
		return fmt.Errorf("--node-lost-after is %s; give at least 1s", o.LostAfter)
	}
	ranges := o.Ranges.flagged()
	for i, r := range ranges {
		if !r.prefix.Addr().Is4() || r.prefix != r.prefix.Masked() || r.prefix.Bits() < 8 || r.prefix.Bits() > r.longestBits {
			return fmt.Errorf("%s is %s; give the first address of an IPv4 range from /8 to /%d", r.flag, r.prefix, r.longestBits)
		}
		for _, earlier := range ranges[:i] {
			if r.prefix.Overlaps(earlier.prefix) {
				return fmt.Errorf("%s %s overlaps %s %s; change one of them", r.flag, r.prefix, earlier.flag, earlier.prefix)
			}
		}
	}
	if room := 1 << (24 - o.Ranges.Pods.Bits()); o.Nodes > room {
		return fmt.Errorf("--pod-range %s is too small for %d nodes; each takes a /24", o.Ranges.Pods, o.Nodes)
	}
	return nil
}

func (o Options) hosts() []*Host {
	var hosts []*Host
	add := func(role Role, count, offset int) {
		for n := 1; n <= count; n++ {
			hosts = append(hosts, &Host{Name: fmt.Sprint(role, n), Role: role, Address: o.Ranges.address(offset + n)})
		}
	}
	add(Server, o.Servers, serverOffset)
	add(Node, o.Nodes, nodeOffset)
	return hosts
}

// checkMachine finds what would stop the lab before anything is changed.
func (o Options) checkMachine() error {
	for _, program := range []string{serverProgram, agentProgram} {
		if _, err := exec.LookPath(filepath.Join(o.Binaries, program)); err != nil {
			return fmt.Errorf("%s is not beside coracle in %s; run `make`, and keep the three programs together", program, o.Binaries)
		}
	}
	if !installed("containerd") {
		return errors.New("containerd is not installed; run `sudo apt-get install containerd crun`")
	}
	if !installed("crun") && !installed("runc") {
		return errors.New("neither crun nor runc is installed; run `sudo apt-get install crun`")
	}
	for _, r := range o.Ranges.flagged() {
		if err := wiring.CheckFree(r.prefix); err != nil {
			return fmt.Errorf("%w; choose another range with %s", err, r.flag)
		}
	}
	return nil
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
