package machine

import (
	"net/netip"
	"testing"
)

func TestChooseAddress(t *testing.T) {
	plain := func(address string) nic { return nic{address: netip.MustParseAddr(address)} }
	out := func(address string) nic { return nic{address: netip.MustParseAddr(address), hasDefault: true} }
	docker := nic{address: netip.MustParseAddr("172.17.0.1"), software: true}
	bridged := nic{address: netip.MustParseAddr("192.168.1.5"), software: true, hasDefault: true}
	for _, c := range []struct {
		machine string
		nics    []nic
		vagrant bool
		want    string
	}{
		{"VirtualBox", []nic{out("10.0.2.15"), plain("192.168.56.10")}, true, "192.168.56.10"},
		{"VirtualBox with no Vagrant", []nic{out("10.0.2.15"), docker, plain("192.168.56.10")}, false, "192.168.56.10"},
		{"QEMU with no gateway", []nic{plain("10.0.2.15"), plain("192.168.56.10")}, false, "192.168.56.10"},
		{"vagrant-libvirt", []nic{out("192.168.121.7"), plain("192.168.56.10"), plain("192.168.57.10")}, true, "192.168.56.10"},
		{"Vagrant with a bridged default route", []nic{plain("10.0.2.15"), out("192.168.1.9")}, true, "192.168.1.9"},
		{"a VM with one link, and Docker", []nic{docker, out("10.0.2.15")}, true, "10.0.2.15"},
		{"a server with a storage network", []nic{plain("10.1.0.4"), out("192.168.1.4")}, false, "192.168.1.4"},
		{"a hypervisor whose uplink is a bridge", []nic{docker, plain("10.1.0.4"), bridged}, false, "192.168.1.5"},
		{"no default route", []nic{docker, plain("10.1.0.4")}, false, "10.1.0.4"},
	} {
		if got, err := chooseAddress(c.nics, c.vagrant); err != nil || got.String() != c.want {
			t.Errorf("%s: got %s, %v; want %s", c.machine, got, err, c.want)
		}
	}
	if _, err := chooseAddress(nil, false); err == nil {
		t.Error("a machine with no address got one")
	}
}
