package dns

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"pgregory.net/rapid"
)

func resolved(zone *Zone, text, namespace string) string {
	reply := new(dns.Msg).SetReply(question(text))
	if zone.resolve(reply, namespace) != "" {
		return "forwarded"
	}
	return summary(reply)
}

func TestNamesFollowTheTable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pods := netip.MustParsePrefix("10.244.0.0/16")
		zone, members := NewZone("cluster.local", pods), map[string][]int{}
		names := []string{"a", "b"}
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				s := &Service{Namespace: "default", Name: rapid.SampledFrom(names).Draw(t, "name")}
				members[s.Name] = rapid.SliceOf(rapid.IntRange(1, 3)).Draw(t, "members")
				for _, i := range members[s.Name] {
					s.Endpoints = append(s.Endpoints, Endpoint{IP: ip(fmt.Sprint("10.244.0.", i)), Hostname: fmt.Sprint("web-", i)})
				}
				zone.Set(s)
			},
			"remove": func(t *rapid.T) {
				name := rapid.SampledFrom(names).Draw(t, "name")
				delete(members, name)
				zone.Remove("default", name)
			},
			"": func(t *rapid.T) {
				expect := func(text, namespace, want string) {
					if got := resolved(zone, text, namespace); got != want {
						t.Fatalf("%s from %s: got %q, want %q", text, namespace, got, want)
					}
				}
				for i := 1; i <= 3; i++ {
					var pointers []string
					for _, name := range names {
						short, want := fmt.Sprintf("web-%d.%s", i, name), "forwarded"
						if slices.Contains(members[name], i) {
							want, pointers = fmt.Sprint("10.244.0.", i), append(pointers, short+"@")
						}
						expect("A "+short+".", "default", want)
						expect("A "+short+".", "other", "forwarded")
					}
					expect(fmt.Sprintf("PTR %d.0.244.10.in-addr.arpa.", i), "", cmp.Or(strings.Join(pointers, ", "), "NXDOMAIN, SOA"))
				}
				if len(members) == 0 && len(zone.namespaces)+len(zone.owners) > 0 {
					t.Fatalf("an empty zone holds %v and %v", zone.namespaces, zone.owners)
				}
			},
		})
	})
}

func TestReadResolvConf(t *testing.T) {
	path := filepath.Join(t.TempDir(), "resolv.conf")
	text := "# comment\nnameserver 127.0.0.53 ; stub\nnameserver nonsense\nnameserver\ndomain old\nsearch lan. .\noptions edns0\noptions ndots:2"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	want := ResolvConf{[]netip.Addr{ip("127.0.0.53")}, []string{"lan"}, []string{"edns0", "ndots:2"}}
	if got := ReadResolvConf(path); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
