// Package settings is a machine's one settings file, which the server, the agent and the
// commands that set them up all read. Each key but registries is also a flag, which wins over it.
package settings

import (
	"errors"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Where Coracle keeps things on a machine.
const (
	Dir             = "/etc/coracle"
	File            = Dir + "/coracle.yaml"
	ServerTokenFile = Dir + "/server-token"
	JoinTokenFile   = Dir + "/join-token"
	DataDir         = "/var/lib/coracle"
	ServerDir       = DataDir + "/server"
	AgentDir        = DataDir + "/agent"
	AdminKubeconfig = ServerDir + "/admin.kubeconfig"
	RunDir          = "/run/coracle"
)

// Settings is what the flags, the file and the defaults say together.
type Settings struct {
	// Of a node.
	Name, Server string
	Registries   map[string]Registry

	// Of a server.
	Address                netip.Addr
	Join                   string
	NoNode                 bool
	Port                   uint16
	PodRange, ServiceRange netip.Prefix
	NodeLostAfter          time.Duration

	// Path is the file that was read, or that would have been.
	Path string

	flags *pflag.FlagSet
	text  []byte
}

// Registry is the settings of one host, such as docker.io or 10.0.0.5:5000.
type Registry struct {
	// Mirrors are URLs that are tried, in order, before the registry itself.
	Mirrors []string `yaml:"mirrors"`
	// PlainHTTP turns TLS off.
	PlainHTTP bool `yaml:"plainHTTP"`
	// CA holds PEM certificates to trust besides the system's.
	CA string `yaml:"ca"`
}

// New returns the defaults.
func New() *Settings {
	s := &Settings{flags: pflag.NewFlagSet("settings", pflag.ContinueOnError)}
	hostname, _ := os.Hostname() // an empty name is refused, with the advice to give --name
	s.flags.StringVar(&s.Name, "name", strings.ToLower(hostname), "name of this node")
	s.flags.StringVar(&s.Server, "server", "", "address or host name of a server")
	s.flags.TextVar(&s.Address, "address", netip.Addr{}, "the `IP` address at which nodes and pods reach this server")
	s.flags.StringVar(&s.Join, "join", "", "address of a server whose cluster this one joins; ignored once it has")
	s.flags.BoolVar(&s.NoNode, "no-node", false, "run no pods on this server")
	s.flags.Uint16Var(&s.Port, "port", 6443, "port of the API")
	s.flags.TextVar(&s.PodRange, "pod-range", netip.MustParsePrefix("10.244.0.0/16"), "the `range` of addresses for pods")
	s.flags.TextVar(&s.ServiceRange, "service-range", netip.MustParsePrefix("10.96.0.0/16"), "the `range` of addresses for Services")
	s.flags.DurationVar(&s.NodeLostAfter, "node-lost-after", 3*time.Second, "silence after which a node is NotReady; it leaves Services after half of it")
	return s
}

// Offer adds the named settings to a program's flags.
func (s *Settings) Offer(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.AddFlag(s.flags.Lookup(name))
	}
}

// Given says whether a setting came from a flag, or from Give.
func (s *Settings) Given(name string) bool { return s.flags.Changed(name) }

// Give sets a setting as its flag would.
func (s *Settings) Give(name, value string) error { return s.flags.Set(name, value) }

// GiveFlags sets settings from a command line, such as "--port 6443 --node-lost-after 3s".
func (s *Settings) GiveFlags(line string) error { return s.flags.Parse(strings.Fields(line)) }

// GiveSome is GiveFlags for those of the named settings that the line changes.
func (s *Settings) GiveSome(line string, names ...string) error {
	theirs := New()
	err := theirs.GiveFlags(line)
	for _, name := range names {
		if value := theirs.flags.Lookup(name).Value.String(); theirs.Given(name) && value != s.flags.Lookup(name).Value.String() {
			err = errors.Join(err, s.Give(name, value))
		}
	}
	return err
}

// keyOf turns pod-range into podRange.
func keyOf(flag string) string {
	words := strings.Split(flag, "-")
	for i, word := range words[1:] {
		words[i+1] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, "")
}
