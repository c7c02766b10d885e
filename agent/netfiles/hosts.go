// Package netfiles works out a pod's host name, and the text of its /etc/hosts
// and /etc/resolv.conf. It does no I/O.
package netfiles

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const (
	maxLabel    = 63
	maxHostname = 64 // the kernel's limit
)

const standardHosts = `# Kubernetes-managed hosts file.
127.0.0.1	localhost
::1	localhost ip6-localhost ip6-loopback
fe00::0	ip6-localnet
fe00::0	ip6-mcastprefix
fe00::1	ip6-allnodes
fe00::2	ip6-allrouters
`

// names returns the pod's short name and, if it has a subdomain, its full one.
func names(pod *corev1.Pod, domain string) (short, full string) {
	short = cmp.Or(pod.Spec.Hostname, pod.Name)
	if len(short) > maxLabel {
		short = strings.TrimRight(short[:maxLabel], "-.")
	}
	if pod.Spec.Subdomain != "" {
		full = fmt.Sprintf("%s.%s.%s.svc.%s", short, pod.Spec.Subdomain, pod.Namespace, domain)
	}
	return short, full
}

// Hostname returns what uname shows in the pod.
func Hostname(pod *corev1.Pod, domain string) (string, error) {
	short, full := names(pod, domain)
	if full == "" || !ptr.Deref(pod.Spec.SetHostnameAsFQDN, false) {
		return short, nil
	}
	if len(full) > maxHostname {
		return "", fmt.Errorf("FQDN %s is too long (%d characters is the max, %d characters requested); shorten it or unset setHostnameAsFQDN",
			full, maxHostname, len(full))
	}
	return full, nil
}

// Hosts returns the pod's hosts file. With hostNetwork it builds on the node's.
func Hosts(pod *corev1.Pod, ip, domain, nodeHosts string) string {
	var text strings.Builder
	if pod.Spec.HostNetwork {
		text.WriteString("# Kubernetes-managed hosts file (host network).\n" + nodeHosts)
	} else {
		short, full := names(pod, domain)
		text.WriteString(standardHosts + line("\t", ip, full, short))
	}
	if len(pod.Spec.HostAliases) > 0 {
		text.WriteString("\n# Entries added by HostAliases.\n")
	}
	for _, alias := range pod.Spec.HostAliases {
		text.WriteString(line("\t", alias.IP, alias.Hostnames...))
	}
	return text.String()
}

// line is one line, whatever the words hold.
func line(gap, first string, rest ...string) string {
	return strings.Join(strings.Fields(first+" "+strings.Join(rest, " ")), gap) + "\n"
}
