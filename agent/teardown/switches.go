package teardown

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/atomicwriter"
	"github.com/vishvananda/netlink"

	"coracle/agent/network/routing"
)

const switchDir = "/proc/sys/net/"

// The switches that the agent turns on, in the order in which they are put back.
// With ip_forward the kernel also sets the two after it.
var (
	forwardingSwitches = []string{"ipv4/ip_forward", "ipv4/conf/*/forwarding", "ipv4/conf/all/accept_redirects"}
	otherSwitches      = []string{"ipv4/conf/all/route_localnet", liberalSwitch}
)

// liberalSwitch exists only once its module is loaded, and then starts off.
const liberalSwitch = "netfilter/nf_conntrack_tcp_be_liberal"

func switchRecord(runDir string) string { return filepath.Join(runDir, "switches") }

// RememberSwitches notes the kernel's switches as they are before the first agent since the boot changes them.
func RememberSwitches(runDir string) error {
	if _, err := os.Stat(switchRecord(runDir)); err == nil {
		return nil
	}
	record := fmt.Appendln(nil, switchDir+liberalSwitch, 0)
	for _, pattern := range slices.Concat(forwardingSwitches, otherSwitches) {
		paths, _ := filepath.Glob(switchDir + pattern)
		for _, path := range paths {
			if value, err := os.ReadFile(path); err == nil {
				record = fmt.Appendln(record, path, strings.TrimSpace(string(value)))
			}
		}
	}
	return atomicwriter.WriteFile(switchRecord(runDir), record, 0o600)
}

func restoreSwitches(runDir string) error {
	record, err := os.ReadFile(switchRecord(runDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	links, linksErr := routing.Links()
	if err = errors.Join(err, linksErr); err != nil {
		return err
	}
	// Docker or libvirt may have started since, found forwarding on, and now depend on it.
	keepForwarding := slices.ContainsFunc(links, func(link netlink.Link) bool { return link.Type() == "bridge" })
	for line := range strings.Lines(string(record)) {
		path, value, _ := strings.Cut(line, " ")
		if keepForwarding && !slices.Contains(otherSwitches, strings.TrimPrefix(path, switchDir)) {
			continue
		}
		if failure := os.WriteFile(path, []byte(value), 0); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
