package addressing

import (
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"coracle/proto"
)

var node = netip.MustParseAddr("192.0.2.1")

func TestPodsGetDistinctLinksAndNoReservedAddress(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := netip.AddrFrom4([4]byte{10, 244, rapid.Byte().Draw(t, "third"), rapid.Byte().Draw(t, "fourth")})
		pods := netip.PrefixFrom(base, rapid.IntRange(22, 28).Draw(t, "bits")).Masked()
		plan, err := NewPlan(node, &proto.Settings{PodRange: pods.String(), ClusterPodRange: "10.244.0.0/16", ServiceRange: "10.96.0.0/16"})
		if err != nil {
			t.Fatal(err)
		}
		taken := map[string]bool{PodLink(pods.Addr()): true, PodLink(plan.Gateway()): true, PodLink(plan.SpareDNS()): true, PodLink(Last(pods)): true}
		for _, ip := range plan.PodIPs() {
			link := PodLink(ip)
			if !pods.Contains(ip) || taken[link] || len(link) > 15 {
				t.Fatalf("a pod of %s gets %s on %s", pods, ip, link)
			}
			taken[link] = true
		}
		if len(taken) != 1<<(32-pods.Bits()) {
			t.Fatalf("only %d addresses of %s have a use", len(taken), pods)
		}
	})
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, ranges := range map[string][3]string{
		`node's pod range ""`:               {"", "10.244.0.0/16", "10.96.0.0/16"},
		`Service range "fd00::/20"`:         {"10.244.1.0/24", "10.244.0.0/16", "fd00::/20"},
		"10.245.1.0/24 is outside":          {"10.245.1.0/24", "10.244.0.0/16", "10.96.0.0/16"},
		"overlaps Service range 10.0.0.0/8": {"10.244.1.0/24", "10.244.0.0/16", "10.0.0.0/8"},
	} {
		_, err := NewPlan(node, &proto.Settings{PodRange: ranges[0], ClusterPodRange: ranges[1], ServiceRange: ranges[2]})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: want %q, got %v", ranges, want, err)
		}
	}
}
