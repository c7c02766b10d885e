package netfiles

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func podWith(t *testing.T, name, spec string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "ns"}}
	if err := yaml.UnmarshalStrict([]byte(spec), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestHostname(t *testing.T) {
	long := strings.Repeat("a", 62)
	for _, c := range []struct{ name, spec, want string }{
		{"web", `{subdomain: s}`, "web"},
		{long + "-b", `{}`, long},
		{"web", `{hostname: h, subdomain: s, setHostnameAsFQDN: true}`, "h.s.ns.svc.local"},
		{long, `{subdomain: s, setHostnameAsFQDN: true}`, ""},
	} {
		if got, err := Hostname(podWith(t, c.name, c.spec), "local"); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s: got %q, %v", c.spec, got, err)
		}
	}
}

func TestHosts(t *testing.T) {
	for spec, want := range map[string]string{
		`{subdomain: s}`:      "allrouters\n10.0.0.5\tweb.s.ns.svc.local\tweb\n",
		`{hostNetwork: true}`: "(host network).\nthe node's\n",
		`{hostAliases: [{ip: 10.1.1.1, hostnames: [a, "b\nc"]}]}`: "10.0.0.5\tweb\n\n# Entries added by HostAliases.\n10.1.1.1\ta\tb\tc\n",
	} {
		if got := Hosts(podWith(t, "web", spec), "10.0.0.5", "local", "the node's\n"); !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %q", spec, got)
		}
	}
}

func TestResolver(t *testing.T) {
	cluster := Resolver{Nameservers: []string{"c1", "c2"}, Searches: []string{"svc"}}
	host := Resolver{[]string{"h1"}, []string{"lan", "svc"}, []string{"edns0"}}
	const inCluster, onHost = "search svc lan|nameserver c1|nameserver c2|options ndots:5|", "search lan svc|nameserver h1|options edns0|"
	for spec, want := range map[string]string{
		`{dnsPolicy: ClusterFirst}`:                               inCluster,
		`{dnsPolicy: ClusterFirstWithHostNet, hostNetwork: true}`: inCluster,
		`{dnsPolicy: ClusterFirst, hostNetwork: true}`:            onHost,
		`{dnsPolicy: Default}`:                                    onHost,
		`{dnsPolicy: None, dnsConfig: {nameservers: [a]}}`:        "nameserver a|",
		`{dnsConfig: {nameservers: [a, b], searches: [x], options: [{name: ndots, value: "2"}, {name: rotate}]}}`: "search svc lan x|nameserver c1|nameserver a|nameserver b|options ndots:2 rotate|",
		`{dnsPolicy: Default, dnsConfig: {nameservers: [a, b, c]}}`:                                               "search lan svc|nameserver h1|nameserver a|nameserver b|options edns0|!",
	} {
		resolver, warnings := ResolverFor(podWith(t, "web", spec), cluster, host)
		if got := strings.ReplaceAll(resolver.String(), "\n", "|") + strings.Repeat("!", len(warnings)); got != want {
			t.Errorf("%s: got %s", spec, got)
		}
	}
}
