package checkup

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"coracle/agent/network/addressing"
	"coracle/internal/preflight"
	"coracle/proto"
)

const answerTimeout = 5 * time.Second

// surroundings checks the clock and the MTU, against a server if there is one.
func surroundings(ctx context.Context, server string) findings {
	if server == "" {
		return slices.Concat(clockAlone(), linkMTUs())
	}
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		host, port = server, strconv.Itoa(defaultAPIPort)
	}
	dialer := net.Dialer{Timeout: answerTimeout}
	conn, err := dialer.DialContext(ctx, "tcp4", net.JoinHostPort(host, strconv.Itoa(proto.GatewayPort)))
	if err != nil {
		return preflight.Fault(preflight.Fatal, "server", fmt.Sprintf("cannot reach the server %s: %v", host, err),
			fmt.Sprintf("check the address, that the server runs, and that its firewall admits TCP ports %s and %d", port, proto.GatewayPort))
	}
	conn.Close()
	return againstServer(ctx, net.JoinHostPort(host, port))
}

func againstServer(ctx context.Context, address string) findings {
	// It sends nothing secret, and believes only the time. A key exchange by X25519 alone fits in a small packet.
	client := &http.Client{Timeout: answerTimeout, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}},
	}}
	defer client.CloseIdleConnections()
	sent := time.Now()
	theirs, err := serverTime(ctx, client, address, 0)
	if err != nil {
		return preflight.Fault(preflight.Warned, "server", fmt.Sprintf("the clock and MTU were not compared with the server's: %v", err),
			"give the API's port with the server's address, and open it in the server's firewall")
	}
	// The server's time is rounded down to a second.
	clock := preflight.SkewFault(-preflight.Skew(theirs, sent.Add(-time.Second), time.Now())).
		Or(preflight.Pass("clock", "within %s of the server's", preflight.MaxSkew))
	const overAnyMTU = 32 << 10
	if _, err := serverTime(ctx, client, address, overAnyMTU); err != nil {
		return append(clock, preflight.Fault(preflight.Failed, "MTU", "small packets reach the server, but full-sized ones do not",
			"lower the MTU of the link to the server until they do, such as by `ip link set eth1 mtu 1400`")...)
	}
	return append(clock, linkMTUs().Faults().Or(preflight.Pass("MTU", "full-sized packets reach the server"))...)
}

func serverTime(ctx context.Context, client *http.Client, address string, padding int) (time.Time, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+"/livez", nil)
	if err != nil {
		return time.Time{}, err
	}
	request.Header.Set("Padding", strings.Repeat("x", padding))
	answer, err := client.Do(request)
	if err != nil {
		return time.Time{}, err
	}
	defer answer.Body.Close()
	return http.ParseTime(answer.Header.Get("Date"))
}

// clockAlone catches a machine that has lost its time, which is then earlier than its programs'.
func clockAlone() findings {
	const anyTimeZone = 24 * time.Hour
	now := time.Now().UTC()
	if self, err := os.Stat("/proc/self/exe"); err == nil && self.ModTime().Sub(now) > anyTimeZone {
		return preflight.Fault(preflight.Failed, "clock", fmt.Sprintf("the clock says %s, but this program dates from %s",
			now.Format(time.DateOnly), self.ModTime().Format(time.DateOnly)), "run `timedatectl set-ntp true`, or set it with `date -s`")
	}
	return preflight.Pass("clock", "%s UTC", now.Format(time.DateTime))
}

// linkMTUs looks at every link that the node's address could be on.
func linkMTUs() (faults findings) {
	// Every IPv4 host may assume that 576 bytes pass, and DNS clients do.
	const least = 576 + addressing.TunnelOverhead
	var seen []string
	links, _ := net.Interfaces()
	for _, link := range links {
		if link.Flags&(net.FlagUp|net.FlagLoopback) != net.FlagUp || strings.HasPrefix(link.Name, addressing.LinkPrefix) || !hasIPv4(link) {
			continue
		}
		seen = append(seen, fmt.Sprintf("%s has %d", link.Name, link.MTU))
		if link.MTU < least {
			faults = append(faults, preflight.Fault(preflight.Failed, "MTU", fmt.Sprintf("%s has an MTU of %d, and pods need %d", link.Name, link.MTU, least),
				fmt.Sprintf("run `ip link set %s mtu 1500`", link.Name))...)
		}
	}
	if seen == nil {
		return preflight.Fault(preflight.Warned, "MTU", "no link is up with an IPv4 address", "connect the machine to the other nodes' network")
	}
	return faults.Or(preflight.Pass("MTU", "%s", strings.Join(seen, ", ")))
}

func hasIPv4(link net.Interface) bool {
	addresses, _ := link.Addrs()
	return slices.ContainsFunc(addresses, func(address net.Addr) bool {
		subnet, ok := address.(*net.IPNet)
		return ok && subnet.IP.To4() != nil
	})
}
