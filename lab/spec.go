package lab

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"coracle/lab/host"
	"coracle/lab/wiring"
)

// What the lab knows of the programs that it runs.
const (
	serverProgram   = "coracle-server"
	agentProgram    = "coracle-agent"
	apiPort         = 6443
	apiName         = "kubernetes" // a name in every server's certificate
	adminKubeconfig = "admin.kubeconfig"
	serverToken     = "server-token"
	joinToken       = "join-token"

	hostBinaries  = "/opt/coracle/bin"
	hostDataDir   = "/var/lib/coracle"
	hostConfigDir = "/etc/coracle"
)

func (l *Lab) hostSpec(h *Host) host.Spec {
	hostsFile := "127.0.0.1 localhost\n::1 localhost\n"
	for _, other := range l.Hosts {
		hostsFile += fmt.Sprintln(other.Address, other.Name)
	}
	var resolvConf string
	for _, server := range l.nameservers() {
		resolvConf += fmt.Sprintln("nameserver", server)
	}
	machineID := sha256.Sum256([]byte(l.disk(h)))
	return host.Spec{
		Hostname: h.Name,
		Disk:     l.disk(h),
		Folders:  map[string]string{hostDataDir: l.dataDir(h), hostConfigDir: l.configDir(h)},
		ReadOnly: map[string]string{hostBinaries: l.Binaries},
		Files: map[string]string{
			"/etc/hostname":    h.Name + "\n",
			"/etc/hosts":       hostsFile,
			"/etc/machine-id":  fmt.Sprintf("%x\n", machineID[:16]),
			"/etc/resolv.conf": resolvConf,
		},
		Cgroups: h.Cgroups,
		Command: l.command(h),
		Env:     l.environment(),
	}
}

func (l *Lab) command(h *Host) []string {
	first := l.firstServer().Address.String()
	if h.Role == Node {
		return []string{filepath.Join(hostBinaries, agentProgram), "--server", first, "--token-file", filepath.Join(hostConfigDir, joinToken)}
	}
	command := []string{filepath.Join(hostBinaries, serverProgram), "--address", h.Address.String(),
		"--pod-range", l.Ranges.Pods.String(), "--service-range", l.Ranges.Services.String()}
	if l.LostAfter != 0 {
		command = append(command, "--node-lost-after", l.LostAfter.String())
	}
	if h != l.firstServer() {
		command = append(command, "--join", first, "--token-file", filepath.Join(hostConfigDir, serverToken))
	}
	return command
}

func (l *Lab) nameservers() []netip.Addr {
	if len(l.Nameservers) > 0 {
		return l.Nameservers
	}
	return wiring.Nameservers()
}

// environment is a service's, with the caller's proxy for pulling images.
func (l *Lab) environment() []string {
	inherited := func(name string) string { return cmp.Or(os.Getenv(name), os.Getenv(strings.ToLower(name))) }
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=/root"}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "GOCOVERDIR", "GORACE"} {
		if value := inherited(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	direct := fmt.Sprintf("%s,%s,%s,%s", l.Ranges.Hosts, l.Ranges.Pods, l.Ranges.Services, inherited("NO_PROXY"))
	return append(env, "NO_PROXY="+strings.TrimSuffix(direct, ","))
}
