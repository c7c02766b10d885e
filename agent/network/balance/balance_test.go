package balance

import (
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"coracle/agent/network/addressing"
	"coracle/proto"
)

// The generators draw from few values, so that Services collide.
func address(format string) *rapid.Generator[string] {
	return rapid.Map(rapid.IntRange(1, 4), func(i int) string { return fmt.Sprintf(format, i) })
}

var anyService = rapid.Custom(func(t *rapid.T) *proto.Service {
	s := &proto.Service{
		ClusterIp:     address("10.96.0.%d").Draw(t, "cluster IP"),
		ExternalIps:   rapid.SliceOfN(rapid.OneOf(address("10.96.0.%d"), address("192.0.2.%d"), address("2001:db8::%d")), 0, 2).Draw(t, "external IPs"),
		Ports:         []*proto.ServicePort{{Name: "web", Protocol: "TCP", Port: 80, NodePort: 30000 * rapid.Int32Range(0, 1).Draw(t, "node port")}},
		InternalLocal: rapid.Bool().Draw(t, "internal"), ExternalLocal: rapid.Bool().Draw(t, "external"),
	}
	for _, ip := range rapid.SliceOfDistinct(address("10.244.0.%d"), rapid.ID).Draw(t, "endpoints") {
		s.Endpoints = append(s.Endpoints, &proto.Endpoint{
			Ip: ip, Node: rapid.SampledFrom([]string{"here", "there"}).Draw(t, "node"), Terminating: rapid.Bool().Draw(t, "terminating"),
			Ports: []*proto.TargetPort{{Name: rapid.SampledFrom([]string{"web", "web", "other"}).Draw(t, "port"), Port: 8080}},
		})
	}
	return s
})

func TestBackendsObeyPoliciesAndPreferReadyEndpoints(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := anyService.Draw(t, "service")
		for _, f := range OfService(s, "here") {
			for _, onNode := range []bool{true, false} {
				local := f.Kind == KindClusterIP && s.InternalLocal || f.Kind != KindClusterIP && s.ExternalLocal && !onNode
				eligible := func(e *proto.Endpoint) bool { return e.Port("web") != 0 && (!local || e.Node == "here") }
				anyReady := slices.ContainsFunc(s.Endpoints, func(e *proto.Endpoint) bool { return eligible(e) && !e.Terminating })
				for _, e := range s.Endpoints {
					want := eligible(e) && (!e.Terminating || !anyReady)
					if got := f.Serves(netip.MustParseAddrPort(e.Ip+":8080"), onNode); got != want {
						t.Fatalf("%+v serves %v to a client (on the node: %t): %t", f, e, onNode, got)
					}
				}
			}
		}
	})
}

func inForce(table *Table) map[Key]*Frontend {
	all := map[Key]*Frontend{}
	for f := range table.All() {
		all[f.Key] = f
	}
	return all
}

func TestChangesAddUpToATableThatIgnoresHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table, services, replayed := NewTable(), map[string]*proto.Service{}, map[Key]*Frontend{}
		owner := address("owner%d")
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				name := owner.Draw(t, "owner")
				services[name] = anyService.Draw(t, "service")
				table.Set(name, OfService(services[name], "here"))
			},
			"remove": func(t *rapid.T) {
				name := owner.Draw(t, "owner")
				delete(services, name)
				table.Set(name, nil)
			},
			"sync": func(t *rapid.T) {
				for _, change := range table.Changes() {
					if !reflect.DeepEqual(change.Old, replayed[change.Key]) {
						t.Fatalf("a change starts from %+v, not %+v", change.Old, replayed[change.Key])
					}
					replayed[change.Key] = change.New
				}
				maps.DeleteFunc(replayed, func(_ Key, f *Frontend) bool { return f == nil })
				fresh := NewTable()
				for name, s := range services {
					fresh.Set(name, OfService(s, "here"))
					table.Set(name, OfService(s, "here"))
					if f := table.Get(Key{netip.MustParseAddr(s.ClusterIp), Protocols["TCP"], 80}); f.Kind != KindClusterIP {
						t.Fatalf("an external IP captured the cluster IP %s", s.ClusterIp)
					}
				}
				if !reflect.DeepEqual(replayed, inForce(fresh)) {
					t.Fatalf("the changes add up to %v, not %v", replayed, inForce(fresh))
				}
				if changes := table.Changes(); len(changes) > 0 {
					t.Fatalf("the same Services again made changes: %v", changes)
				}
			},
		})
	})
}

func TestDisjointRangesAdmitTheSameClients(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOf(rapid.Custom(func(t *rapid.T) string {
			return fmt.Sprintf("192.0.2.%d/%d", rapid.Byte().Draw(t, "host"), rapid.IntRange(24, 32).Draw(t, "bits"))
		})).Draw(t, "ranges")
		kept := disjoint(texts)
		for i := 1; i < len(kept); i++ {
			if !addressing.Last(kept[i-1]).Less(kept[i].Addr()) {
				t.Fatalf("%s overlaps %s", kept[i-1], kept[i])
			}
		}
		for host := range 256 {
			client := netip.AddrFrom4([4]byte{192, 0, 2, byte(host)})
			want := slices.ContainsFunc(texts, func(text string) bool { return netip.MustParsePrefix(text).Contains(client) })
			if got := slices.ContainsFunc(kept, func(p netip.Prefix) bool { return p.Contains(client) }); got != want {
				t.Fatalf("%v admits %s: %t", kept, client, got)
			}
		}
	})
}
