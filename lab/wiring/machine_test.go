package wiring

import (
	"fmt"
	"testing"
)

func TestHostsGetOnlyNameserversThatTheyCanUse(t *testing.T) {
	const resolvConf = `# nameserver 192.0.2.9
nameserver 127.0.0.53
nameserver fe80::1%eth0
nameserver	192.0.2.1 # the router
search example.test
nameserver
nameserver 192.0.2.2`
	if got, want := fmt.Sprint(parseNameservers(resolvConf)), "[192.0.2.1 192.0.2.2]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
